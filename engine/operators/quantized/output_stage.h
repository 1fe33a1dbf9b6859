// The output stage of a quantised GEMM. It turns 32-bit sums into the node's output, as
// kernels::Epilogue describes, with an offset, a scale and a bias for each output channel.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_OUTPUT_STAGE_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_OUTPUT_STAGE_H_

#include "engine/operators/conv/filters.h"
#include "engine/operators/conv/pixels.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "kernels/quantized/epilogue.h"

namespace ragtime::ops {

// Its parameters come first in a node's packed weights, and the GEMM's own weights follow them.
class OutputStage {
 public:
  // Each tensor has one value, or one for each output channel. Any may be null.
  struct Parameters {
    const Tensor* offsets = nullptr;
    const Tensor* scales = nullptr;
    const Tensor* bias = nullptr;
  };

  // Returns the size of the packed parameters, in 32-bit words.
  static int64_t PackedSize(const Filters& filters);
  // Packs the parameters, and returns the place for the GEMM's weights.
  static uint32_t* Pack(const Filters& filters, const Parameters& parameters, Tensor& packed);
  // Returns that same place in `filters.packed`.
  static const uint32_t* Weights(const Filters& filters);
  // Returns the packed scales, for a GEMM that learns them while it packs its weights.
  static float* Scales(const Filters& filters, Tensor& packed);

  // The output is that of `pixels`, and may be FP32, INT32, INT8 or UINT8. Only the last two have a
  // `zero_point`.
  OutputStage(kernels::Isa isa, kernels::SumKind kind, const Filters& filters, const Pixels& pixels,
              int zero_point = 0)
      : isa_(isa),
        kind_(kind),
        filters_(filters),
        pixels_(pixels),
        zero_point_{pixels.dtype == DType::kInt8, zero_point} {}

  // Does the work of a BlockedGemm::Multiply, for an int8 or a BF16 tile. The tile applies the
  // epilogue in registers if it can. block.row_scales must be filled.
  void MultiplyAndStore(const kernels::PackedGemm& gemm, const Block& block,
                        const kernels::EncodedRows& rows, int64_t column_in_group) const;

  // Stores the sums of a block, from the output's `column` on. block.row_scales must be filled.
  void StoreBlock(kernels::Matrix<const int32_t> sums, const Block& block, int64_t column) const;

  // Stores sums whose rows all have the same scale, from the output's `row` and `column` on.
  void Store(kernels::Matrix<const int32_t> sums, float row_scale, int64_t row,
             int64_t column) const;

  // Returns the epilogue with which a tile writes an INT8 or UINT8 output, from `row` and `column`
  // on.
  kernels::TileEpilogue Int8TileEpilogue(int64_t row, int64_t column) const;

 private:
  kernels::Epilogue EpilogueFrom(int64_t column) const;
  // Returns null if there is no residual.
  const float* ResidualAt(int64_t row, int64_t column) const;
  template <typename T>
  kernels::Matrix<T> OutputAt(int64_t row, int64_t column, int64_t rows, int64_t columns) const;

  const kernels::Isa isa_;
  const kernels::SumKind kind_;
  const Filters& filters_;
  const Pixels& pixels_;
  const kernels::ZeroPoint zero_point_;
};

// Fills a value for each row of a block. If the GEMM is shallow, std::fill_n is measurably slower.
template <typename T>
void FillRows(T* to, int64_t count, T value) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) to[i] = value;
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_OUTPUT_STAGE_H_
