// Conversions to and from FP16 and BF16. Each `dtype` here must be one of those two.

#ifndef RAGTIME_ENGINE_TENSOR_HALF_H_
#define RAGTIME_ENGINE_TENSOR_HALF_H_

#include <algorithm>
#include <bit>
#include <cstdint>

#include "engine/tensor/dtype.h"

namespace ragtime {

// The bits of the FP16 or BF16 that is nearest to `value`, with ties to even.
uint16_t HalfBits(DType dtype, double value);

double HalfValue(DType dtype, uint16_t bits);

// These two give the same results for FP32. They have no branches, so a loop over them vectorises.
template <DType kHalf>
uint16_t FloatToHalf(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const auto size = static_cast<int32_t>(bits & INT32_MAX);
  const int32_t finite = std::min(size, 0x7F800000);
  int32_t half;
  if constexpr (kHalf == DType::kBfloat16) {
    half = size > finite ? 0x7FC0 : (finite + 0x7FFF + (finite >> 16 & 1)) >> 16;
  } else {
    // The floats from 0.5 to 1 are as far apart as FP16's subnormal numbers.
    const int32_t subnormal =
        std::bit_cast<int32_t>(std::bit_cast<float>(finite) + 0.5F) - (126 << 23);
    const int32_t normal =
        std::min((finite - (112 << 23) + 0xFFF + (finite >> 13 & 1)) >> 13, 0x7C00);
    half = size > finite ? 0x7E00 : finite < (113 << 23) ? subnormal : normal;
  }
  return (bits >> 16 & 0x8000) | half;
}

template <DType kHalf>
float HalfToFloat(uint16_t bits) {
  const int32_t size = bits & 0x7FFF;
  int32_t wide;
  if constexpr (kHalf == DType::kBfloat16) {
    wide = size > 0x7F80 ? 0x7FC00000 : size << 16;
  } else {
    const auto subnormal = std::bit_cast<int32_t>(static_cast<float>(size) * 0x1p-24F);
    const int32_t finite = size < 0x400 ? subnormal : (size << 13) + (112 << 23);
    wide = size < 0x7C00 ? finite : size == 0x7C00 ? 0x7F800000 : 0x7FC00000;
  }
  return std::bit_cast<float>((bits & 0x8000U) << 16 | wide);
}

// Returns the largest finite value of the type.
double LargestHalf(DType dtype);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_HALF_H_
