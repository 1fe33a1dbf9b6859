// Sums of (x - zero) * (weight - its filter's zero), exact in 32 bits, for bytes of either sign.
//
// As shorts, both sides have their zero points taken off. As bytes, each side is moved to the range
// that the instruction takes, and the terms make up for the zero points.

#ifndef RAGTIME_KERNELS_QUANTIZED_INTEGERS_H_
#define RAGTIME_KERNELS_QUANTIZED_INTEGERS_H_

#include "kernels/quantized/packed_gemm.h"

namespace ragtime::kernels {

// The bytes of UINT8 or INT8 numbers.
struct ZeroPoint {
  int Value(uint8_t byte) const { return is_signed ? static_cast<int8_t>(byte) : byte; }
  int middle() const { return is_signed ? 0 : 128; }

  bool is_signed;
  int zero;
};

// If the weights are `centred`, all their zero points must be the middle of their range.
PackedGemm IntegerProduct(const WordTile& tile, int64_t depth, int64_t columns, bool centred);

void PackIntegers(const PackedGemm& product, const FilterBank<uint8_t>& weights, int64_t column,
                  ZeroPoint code, uint32_t* packed);

// Whether a row of such bytes is its own words, and its zero point its only term.
bool NeedsNoEncoding(const PackedGemm& product, bool is_signed);

void EncodeIntegers(const PackedGemm& product, Matrix<const uint8_t> x, ZeroPoint code,
                    uint32_t* rows);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_INTEGERS_H_
