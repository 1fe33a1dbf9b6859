#include "engine/tensor/half.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace ragtime {
namespace {

int FractionBits(DType dtype) { return dtype == DType::kFloat16 ? 10 : 7; }
int Bias(DType dtype) { return (1 << (14 - FractionBits(dtype))) - 1; }

// Returns 2^n. This is much faster than calling libm for every element.
double Power(int n) { return std::bit_cast<double>(static_cast<uint64_t>(n + 1023) << 52); }

}  // namespace

uint16_t HalfBits(DType dtype, double value) {
  const int fraction_bits = FractionBits(dtype);
  const int bias = Bias(dtype);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = (2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  const double size = std::abs(value);
  if (size >= Power(bias + 1)) return sign | infinity;
  // The leading 1 of a normal number carries into the exponent, and so does a rounding up.
  const int exponent =
      std::max(static_cast<int>(std::bit_cast<uint64_t>(size) >> 52) - 1023, 1 - bias);
  // Adding and subtracting 2^52 rounds a double to an integer, with ties to even.
  const auto digits =
      static_cast<int>(size * Power(fraction_bits - exponent) + Power(52) - Power(52));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + digits, infinity);
}

double HalfValue(DType dtype, uint16_t bits) {
  const int one = 1 << FractionBits(dtype);
  const int exponent = (bits & 0x7fff) >> FractionBits(dtype);
  const int fraction = bits & (one - 1);
  const double size = exponent > 2 * Bias(dtype)
                          ? (fraction == 0 ? INFINITY : NAN)
                          : (fraction + (exponent > 0 ? one : 0)) *
                                Power(std::max(exponent, 1) - Bias(dtype) - FractionBits(dtype));
  return (bits & 0x8000) != 0 ? -size : size;
}

double LargestHalf(DType dtype) {
  return std::ldexp(2 - std::ldexp(1, -FractionBits(dtype)), Bias(dtype));
}

}  // namespace ragtime
