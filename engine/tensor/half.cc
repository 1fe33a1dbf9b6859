#include "engine/tensor/half.h"

#include <algorithm>
#include <cmath>

namespace ragtime {
namespace {

int FractionBits(DType dtype) { return dtype == DType::kFloat16 ? 10 : 7; }
int Bias(DType dtype) { return (1 << (14 - FractionBits(dtype))) - 1; }

}  // namespace

uint16_t HalfBits(DType dtype, double value) {
  const int fraction_bits = FractionBits(dtype);
  const int bias = Bias(dtype);
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const int infinity = (2 * bias + 1) << fraction_bits;
  if (std::isnan(value)) return sign | infinity | 1 << (fraction_bits - 1);
  if (std::isinf(value)) return sign | infinity;
  // The leading 1 of a normal number carries into the exponent, and so does a rounding up.
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const auto digits =
      static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), fraction_bits - exponent)));
  return sign | std::min(((exponent + bias - 1) << fraction_bits) + digits, infinity);
}

double HalfValue(DType dtype, uint16_t bits) {
  const int one = 1 << FractionBits(dtype);
  const int exponent = (bits & 0x7fff) / one;
  const int fraction = bits % one;
  const double size = exponent > 2 * Bias(dtype)
                          ? (fraction == 0 ? INFINITY : NAN)
                          : std::ldexp(fraction + (exponent > 0 ? one : 0),
                                       std::max(exponent, 1) - Bias(dtype) - FractionBits(dtype));
  return (bits & 0x8000) != 0 ? -size : size;
}

double LargestHalf(DType dtype) {
  return std::ldexp(2 - std::ldexp(1, -FractionBits(dtype)), Bias(dtype));
}

}  // namespace ragtime
