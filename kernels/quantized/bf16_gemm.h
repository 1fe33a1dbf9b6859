// The BF16 GEMM. Both sides are rounded from FP32 to BF16, and packed two to a word. The sums are
// FP32 bit patterns, and a row's sums do not depend on its position.

#ifndef RAGTIME_KERNELS_QUANTIZED_BF16_GEMM_H_
#define RAGTIME_KERNELS_QUANTIZED_BF16_GEMM_H_

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

PackedGemm PackedBf16Gemm(const GemmTile& tile, int64_t depth, int64_t columns);

void PackBf16Weights(const PackedGemm& gemm, const FilterBank<float>& weights, int64_t column,
                     uint32_t* packed);

void EncodeBf16Rows(Isa isa, const PackedGemm& gemm, Matrix<const float> x, uint32_t* rows);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_BF16_GEMM_H_
