// The depthwise convolution of ragtime.IntegerConv and ragtime.IntegerInvertedResidual. It is no
// GEMM, but it has an Int8Gemm's quantisation parameters and its output stage.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_INT8_DEPTHWISE_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_INT8_DEPTHWISE_H_

#include "engine/operators/quantized/int8_gemm.h"
#include "kernels/quantized/int8_depthwise.h"

namespace ragtime::ops {

class Int8Depthwise {
 public:
  Int8Depthwise(kernels::Isa isa, const Int8Gemm& gemm)
      : tile_(kernels::DepthwiseWeights::TileFor(isa, gemm.has_symmetric_weights())),
        has_int8_output_(kInt8Types.Has(gemm.output_type())) {}

  static bool Suits(const Filters& filters) {
    return filters.depthwise() && filters.taps() <= kernels::DepthwiseWeights::kMostTaps;
  }

  // These two are as in QuantizedGemm.
  int64_t PackedSize(const Filters& filters) const;
  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const;

  // Describes the convolution of one image. `filters` has the packed weights.
  kernels::Int8Depthwise Of(const Filters& filters, const kernels::Windows& windows,
                            const uint8_t* image, kernels::ZeroPoint zero_point) const;

  // Computes the lines from `begin` to `end` of an image whose first pixel is `row` of the output.
  void Run(const kernels::Int8Depthwise& image, float input_scale, int64_t begin, int64_t end,
           const OutputStage& output, int64_t row, uint32_t* scratch) const;

 private:
  kernels::DepthwiseWeights LayoutOf(const Filters& filters) const;

  const kernels::GemmTile& tile_;
  const bool has_int8_output_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_INT8_DEPTHWISE_H_
