#include "engine/tensor/small_types.h"

#include <algorithm>

namespace ragtime {
namespace {

// A float has a sign bit, an exponent and a fraction. The codes are those of positive numbers.
struct SmallFloat {
  enum Specials {
    kNone,
    kNan,             // It is the code after the largest.
    kInfinityAndNan,  // They are the codes after the largest, as in IEEE 754.
    kNanForMinusZero,
  };

  int fraction_bits;
  int bias;
  int largest;
  Specials specials;
};

SmallFloat SmallFloatOf(DType dtype) {
  switch (dtype) {
    case DType::kFloat8E4M3Fn:
      return {3, 7, 0x7E, SmallFloat::kNan};
    case DType::kFloat8E4M3Fnuz:
      return {3, 8, 0x7F, SmallFloat::kNanForMinusZero};
    case DType::kFloat8E5M2:
      return {2, 15, 0x7B, SmallFloat::kInfinityAndNan};
    case DType::kFloat8E5M2Fnuz:
      return {2, 16, 0x7F, SmallFloat::kNanForMinusZero};
    case DType::kFloat6E2M3:
      return {3, 1, 0x1F, SmallFloat::kNone};
    case DType::kFloat6E3M2:
      return {2, 3, 0x1F, SmallFloat::kNone};
    default:
      return {1, 1, 0x7, SmallFloat::kNone};
  }
}

// FP8E8M0 is a power of two.
constexpr int kPowerBias = 127;
constexpr uint8_t kPowerNan = 255;

uint8_t PowerByte(double value, SmallRounding rounding) {
  if (std::isnan(value)) return kPowerNan;
  const double size = std::abs(value);
  if (size < 0x1p-127) return rounding.saturates ? 0 : kPowerNan;
  if (size > 0x1p127) return rounding.saturates ? kPowerNan - 1 : kPowerNan;
  const int exponent = std::ilogb(size);
  const double fraction = std::ldexp(size, -exponent);
  const bool goes_up = rounding.mode == SmallRounding::kUp
                           ? fraction > 1
                           : rounding.mode == SmallRounding::kNearest && fraction >= 1.5;
  return exponent + kPowerBias + (goes_up ? 1 : 0);
}

}  // namespace

int BitsOf(DType dtype) {
  if (TypeSet{DType::kInt2, DType::kUint2}.Has(dtype)) return 2;
  if (TypeSet{DType::kInt4, DType::kUint4, DType::kFloat4E2M1}.Has(dtype)) return 4;
  if (TypeSet{DType::kFloat6E2M3, DType::kFloat6E3M2}.Has(dtype)) return 6;
  return static_cast<int>(8 * ElementBytes(dtype));
}

uint8_t SmallFromBits(DType dtype, unsigned bits) {
  const unsigned count = 1U << BitsOf(dtype), low = bits % count;
  return kSmallSigned.Has(dtype) && low >= count / 2 ? low - count : low;
}

double SmallValue(DType dtype, uint8_t byte) {
  if (kSmallIntegers.Has(dtype)) return static_cast<int8_t>(byte);
  if (dtype == DType::kFloat8E8M0)
    return byte == kPowerNan ? NAN : std::ldexp(1, byte - kPowerBias);
  const auto [fraction_bits, bias, largest, specials] = SmallFloatOf(dtype);
  const int sign = 1 << (BitsOf(dtype) - 1), code = byte % sign, one = 1 << fraction_bits;
  if (specials == SmallFloat::kNanForMinusZero && byte == sign) return NAN;
  double size = std::ldexp(code % one + (code >= one ? one : 0),
                           std::max(code / one, 1) - bias - fraction_bits);
  if (code > largest)
    size = specials == SmallFloat::kInfinityAndNan && code == largest + 1 ? INFINITY : NAN;
  return byte >= sign ? -size : size;
}

uint8_t SmallByte(DType dtype, double value, SmallRounding rounding) {
  if (kSmallIntegers.Has(dtype)) return SmallFromBits(dtype, Convert<int64_t>(value));
  if (dtype == DType::kFloat8E8M0) return PowerByte(value, rounding);
  const auto [fraction_bits, bias, largest, specials] = SmallFloatOf(dtype);
  const int minus = 1 << (BitsOf(dtype) - 1), sign = std::signbit(value) ? minus : 0;
  // ONNX leaves it open what becomes of NaN in a type that has none. Its tests expect this zero.
  const bool nan_is_a_zero =
      specials == SmallFloat::kNone || specials == SmallFloat::kNanForMinusZero;
  const int nan = nan_is_a_zero ? minus : sign | (minus - 1);
  if (std::isnan(value)) return nan;

  const double size = std::min(std::abs(value), 0x1p32);
  const int exponent = size > 0 ? std::max(std::ilogb(size), 1 - bias) : 1 - bias;
  // The leading 1 of a normal number carries into the exponent, and so does a rounding up.
  const int code = ((exponent + bias - 1) << fraction_bits) +
                   static_cast<int>(std::nearbyint(std::ldexp(size, fraction_bits - exponent)));
  if (code == 0 && specials == SmallFloat::kNanForMinusZero) return 0;
  if (code <= largest || rounding.saturates || specials == SmallFloat::kNone)
    return sign | std::min(code, largest);
  return specials == SmallFloat::kInfinityAndNan ? sign | (largest + 1) : nan;
}

}  // namespace ragtime
