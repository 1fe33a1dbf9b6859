// Floats that are rounded to BF16, two in a word. The sums are the bits of FP32 numbers, and a
// row's do not depend on where it lies.

#ifndef RAGTIME_KERNELS_QUANTIZED_BFLOATS_H_
#define RAGTIME_KERNELS_QUANTIZED_BFLOATS_H_

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

PackedGemm BfloatProduct(const WordTile& tile, int64_t depth, int64_t columns);

void PackBfloats(const PackedGemm& product, const FilterBank<float>& weights, int64_t column,
                 uint32_t* packed);

void EncodeBfloats(Isa isa, const PackedGemm& product, Matrix<const float> x, uint32_t* rows);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_BFLOATS_H_
