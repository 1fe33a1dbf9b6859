// The int8 GEMM. It sums (x - x's zero point) * (weight - its filter's zero point), exactly in 32
// bits. Each side may be INT8 or UINT8.
//
// A tile that widens to INT16 gets both sides with their zero points subtracted. For a tile that
// multiplies bytes, each side is shifted into the range that the instruction takes, and the zero
// point terms correct the sums.

#ifndef RAGTIME_KERNELS_QUANTIZED_INT8_GEMM_H_
#define RAGTIME_KERNELS_QUANTIZED_INT8_GEMM_H_

#include <vector>

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

// The zero point of INT8 or UINT8 values, with the signedness that it takes to read their bytes.
struct ZeroPoint {
  int ToInt(uint8_t byte) const { return is_signed ? static_cast<int8_t>(byte) : byte; }
  int middle() const { return is_signed ? 0 : 128; }

  bool is_signed;
  int value;
};

// Returns the layout of an int8 GEMM. If the weights are `symmetric`, all their zero points must be
// the middle of their range. If the tile has spills, each of its lists gets room for `spills`.
PackedGemm PackedInt8Gemm(const GemmTile& tile, int64_t depth, int64_t columns, bool symmetric,
                          int64_t spills = 0);

// Returns a filter's weights along k, shifted into the signed range, and padded with zeros to a
// multiple of 8.
std::vector<int8_t> SignedWeights(const FilterBank<uint8_t>& weights, int64_t filter,
                                  bool is_signed);

void PackInt8Weights(const PackedGemm& gemm, const FilterBank<uint8_t>& weights, int64_t column,
                     ZeroPoint zero_point, uint32_t* packed);

// Copies the `depth` weights of one column of a matrix, as they were before packing.
void UnpackInt8Weights(const PackedGemm& gemm, const uint32_t* packed, int64_t depth,
                       int64_t column, ZeroPoint zero_point, uint8_t* to);

// Whether the tile reads rows of such bytes as they are. A row's only zero point term is then its
// zero point.
bool NeedsNoEncoding(const PackedGemm& gemm, bool is_signed);

void EncodeInt8Rows(const PackedGemm& gemm, Matrix<const uint8_t> x, ZeroPoint zero_point,
                    uint32_t* rows);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_INT8_GEMM_H_
