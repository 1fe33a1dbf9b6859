// The interface of a GEMM whose weights are packed into a format narrower than FP32.
//
// This folder has operators, GEMMs, and the parts that the GEMMs are composed of:
//   quantized_linear.cc   The operator that multiplies by a constant matrix, with any GEMM.
//   *_conv.cc             The int8, BF16 and binary convolutions.
//   int8_gemm.h           The int8 GEMM, for both matrix multiplications and convolutions.
//   int8_depthwise.h      The int8 depthwise convolution.
//   bf16_gemm.h           The BF16 GEMM.
//   row_quantized_gemm.h  The int8 GEMM of FP32 operands, for the setting precision=int8.
//   narrowing_gemm.h      The base of those two, which narrow FP32 activations as they run.
//   blocked_gemm.h        Cuts a GEMM into blocks of rows, and shares them among threads.
//   im2col.h              Finds or gathers the input rows of a block.
//   output_stage.h        Scales a block's sums, and writes them to the output.
// The inner loops are in kernels/quantized.
//
// A new format for weights or activations is one more implementation of this interface. It alone
// decides how it packs weights and their scales, how it encodes a block of rows, and how it
// multiplies them. It uses whichever of the three parts suit it.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_QUANTIZED_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_QUANTIZED_GEMM_H_

#include <string_view>

#include "engine/operators/conv/filters.h"
#include "engine/operators/conv/pixels.h"
#include "kernels/quantized/packed_gemm.h"

namespace ragtime::ops {

// An implementation is immutable, and many threads use it at once.
class QuantizedGemm {
 public:
  virtual ~QuantizedGemm() = default;

  // Returns the name that `ragtime-server --check` shows.
  virtual std::string_view kernel_name() const = 0;
  virtual DType output_type() const = 0;
  // Checks the shapes of the inputs that belong to this format, such as scales and zero points.
  virtual absl::Status CheckInputs(ValueInfos /*in*/, const Dim& /*output_channels*/) const {
    return absl::OkStatus();
  }

  // Returns the size of the packed weights, in 32-bit words.
  virtual int64_t PackedSize(const Filters& filters) const = 0;
  // Packs the weights into `packed`, which starts as zeros.
  virtual void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const = 0;
  // Packs a matrix in parts, which come in order. `rows` has one row for each filter from `first`
  // on, and stands for the input kWeights.
  virtual void PackRows(const Filters& filters, ValueInfos in, const Tensor& rows, int64_t first,
                        Tensor& packed) const = 0;
  // Returns a function that reads one filter of a packed matrix back, or null if the format does
  // not keep the weights exactly.
  virtual WeightStore::RowReader FilterReader(const Filters& /*filters*/, ValueInfos /*in*/,
                                              const Tensor& /*packed*/) const {
    return nullptr;
  }

  // Fills the output of `pixels`, epilogue included. `filters` has the packed weights.
  virtual absl::Status Run(const Filters& filters, const Pixels& pixels,
                           Workspace& workspace) const = 0;
};

// Returns a view of one group's filters, in the weights as the node was given them.
template <typename T>
kernels::FilterBank<T> FiltersOfGroup(const Filters& filters, const Tensor& weights,
                                      int64_t group) {
  const T* data = weights.data<T>() + group * filters.filters * filters.depth();
  if (!filters.in_columns)
    return {.data = data, .taps = filters.taps(), .channels = filters.channels};
  return {.data = data,
          .taps = 1,
          .channels = filters.channels,
          .filter_stride = 1,
          .channel_stride = filters.filters};
}

// Returns a view in which every filter is one row of a matrix.
template <typename T>
kernels::FilterBank<T> RowAsFilter(const Tensor& matrix, int64_t row) {
  const int64_t depth = matrix.shape()[1];
  return {.data = matrix.data<T>() + row * depth, .taps = 1, .channels = depth, .filter_stride = 0};
}

// Returns the multiply-adds that it takes to fill an output of this shape.
inline Dim MultiplyAdds(const Filters& filters, DimSpan output) {
  return NumElements(output.first(output.size() - 1)) * filters.columns() * filters.depth();
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_QUANTIZED_GEMM_H_
