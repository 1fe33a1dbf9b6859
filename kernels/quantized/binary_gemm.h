// The binary GEMM. Its inputs are -1, 0 or 1, and its weights are -1 or 1.
//
// An input takes two bits, so that zeros need no correction, and neither do padding and the spare
// bits of a last word. A sum is the number of nonzero inputs, which is the row's zero point term,
// minus twice the number of inputs whose sign is opposite to their weight's.

#ifndef RAGTIME_KERNELS_QUANTIZED_BINARY_GEMM_H_
#define RAGTIME_KERNELS_QUANTIZED_BINARY_GEMM_H_

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

constexpr int64_t SignWords(int64_t channels) { return CeilDiv(channels, 32); }

// Packs the signs of each row into SignWords(x.columns) entries. `zero_sign` is the sign that 0
// gets. A NaN becomes -1, unless `zero_sign` is 0, which makes it 0.
void TakeSigns(Matrix<const float> x, int zero_sign, Signs* signs);

// Packs signs from sums. A sum counts as positive above its column's `high`, and as negative below
// its `low`.
void CompareSums(const GemmTile& tile, Matrix<const int32_t> sums, const int32_t* low,
                 const int32_t* high, Signs* signs, int64_t stride);

PackedGemm PackedBinaryGemm(const GemmTile& tile, int64_t taps, int64_t channels, int64_t columns);

// A weight of 0 counts as 1 if `zero_sign` is positive, and otherwise as -1.
void PackBinaryWeights(const PackedGemm& gemm, const FilterBank<float>& weights, int64_t column,
                       int zero_sign, uint32_t* packed);

void EncodeBinaryRows(const PackedGemm& gemm, Matrix<const Signs> x, uint32_t* rows);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_BINARY_GEMM_H_
