// Quantises the FP32 operands of an int8 GEMM, with no calibration. Each column of the weights gets
// a scale. Each row of the input gets a scale and a zero point, which depend on that row alone.

#ifndef RAGTIME_KERNELS_QUANTIZED_QUANTIZE_FLOATS_H_
#define RAGTIME_KERNELS_QUANTIZED_QUANTIZE_FLOATS_H_

#include <cstdint>
#include <limits>

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

// A row has at least one vector of bytes. With more values than the second limit, a sum could
// overflow.
inline constexpr int kShortestQuantizedRow = 32;
inline constexpr int64_t kLongestQuantizedRow = std::numeric_limits<int32_t>::max() / (255 * 127);

// Returns the tile to quantise for. Its weights are symmetric, and have no spills.
const GemmTile& FastestInt8Tile(Isa isa);

// Quantises and packs one column, and returns its scale. That is NaN if a weight is not finite. For
// AVX2, the scale is so large that nothing spills, which costs about one bit. That is so even with
// AVX-VNNI, so that RAGTIME_ISA=avx2 gives the same bits on every CPU.
float QuantizeWeights(Isa isa, const PackedGemm& gemm, const FilterBank<float>& weights,
                      int64_t column, uint32_t* packed);

// Quantises the rows into the tile's encoding, and writes their `scales`. The scale of a row is NaN
// if it has a value that is not finite.
void QuantizeRows(Isa isa, const PackedGemm& gemm, Matrix<const float> x, uint32_t* rows,
                  float* scales);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_QUANTIZE_FLOATS_H_
