// Products of inputs that are -1, 0 or 1 with weights that are -1 or 1.
//
// An input has two bits, so that zeros, and with them padding and a last word's spare places, need
// no correction. A sum is the number of inputs that are not 0, which is the row's term, less twice
// the number whose signs are opposite to their weights'.

#ifndef RAGTIME_KERNELS_QUANTIZED_SIGNS_H_
#define RAGTIME_KERNELS_QUANTIZED_SIGNS_H_

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

constexpr int64_t SignWords(int64_t channels) { return CeilDiv(channels, 32); }

// Fills SignWords(x.columns) for each row. `zero_sign` is what 0 becomes. A NaN becomes -1, or 0
// if 0 does.
void TakeSigns(Matrix<const float> x, int zero_sign, Signs* signs);

// The same for sums, which are positive above their column's `high`, and negative below its `low`.
void CompareSums(const WordTile& tile, Matrix<const int32_t> sums, const int32_t* low,
                 const int32_t* high, Signs* signs, int64_t stride);

PackedGemm SignProduct(const WordTile& tile, int64_t taps, int64_t channels, int64_t columns);

// A weight of 0 counts as 1 if `zero_sign` does.
void PackSigns(const PackedGemm& product, const FilterBank<float>& weights, int64_t column,
               int zero_sign, uint32_t* packed);

void EncodeSigns(const PackedGemm& product, Matrix<const Signs> x, uint32_t* rows);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_SIGNS_H_
