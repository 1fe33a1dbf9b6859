// Weights that stay narrow in memory: floats that fit 16 bits exactly, and blocks of 4 or 8 bits.

#ifndef RAGTIME_ENGINE_FRAMEWORK_NARROW_WEIGHTS_H_
#define RAGTIME_ENGINE_FRAMEWORK_NARROW_WEIGHTS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "engine/framework/deferred.h"
#include "engine/framework/weight_store.h"
#include "engine/graph/value_info.h"
#include "kernels/panels/weights.h"

namespace ragtime {

// A matrix in the form that kernels::PanelGemm reads.
struct NarrowWeights {
  // These read the matrix back in FP32.
  WeightStore::RowReader RowReader() const;
  WeightStore::RowReader ColumnReader() const;

  kernels::PanelWeights layout;
  Tensor panels;
};

// Returns the format in which to hold the weights of a convolution or a recurrent cell, whose GEMMs
// have this many columns. It is FP32 unless they are many, and all fit 16 bits exactly.
absl::StatusOr<kernels::FloatFormat> FormatToHold(absl::Span<const Tensor* const> weights,
                                                  int64_t columns, const WeightBudget& budget);

// Tells from a few rows whether these FP32 weights are likely to be held in 16 bits.
bool LooksNarrow(const Tensor& weights);

// In the next two functions, `stored` is FP32 [depth, columns], or [columns, depth] if it is
// `transposed`. The first returns nothing if the matrix is small, or if any value needs more than
// 16 bits.
absl::StatusOr<std::optional<NarrowWeights>> PrepareHalves(const Tensor& stored, bool transposed,
                                                           WeightStore& store);
absl::StatusOr<NarrowWeights> QuantizeToBlocks(const Tensor& stored, bool transposed,
                                               WeightStore& store);

// The values of bitsandbytes' codes, for its quant_type 0, which is FP4, or 1, which is NF4.
const float* CodebookOf(int64_t quant_type);

// A matrix that its file has quantised by blocks, as for ONNX Runtime's MatMulNBits. Each tensor
// has a row for each column of the matrix. Narrow values are packed into bytes, lowest bits first.
struct StoredBlocks {
  absl::Status CheckFormat() const;

  // The format must have passed that check. The zero points may be left out.
  absl::StatusOr<NarrowWeights> Prepare(const ValueInfo& weights, const ValueInfo& scales,
                                        const ValueInfo& zero_points, WeightStore& store) const;

  int64_t bits;
  int64_t block_size;
  int64_t depth;
  int64_t columns;
  std::optional<int64_t> quant_type;  // If it is set, the weights are codes, highest bits first.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_NARROW_WEIGHTS_H_
