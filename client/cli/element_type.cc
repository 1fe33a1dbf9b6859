#include "client/cli/element_type.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

namespace ragtime::cli {
namespace {

float FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0) size = std::ldexp(fraction, -24);  // The number is subnormal.
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return bits >> 15 != 0 ? -size : size;
}

float FromBfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

template <typename T>
T Same(T value) {
  return value;
}

template <typename T>
T Read(const char* element) {
  if constexpr (std::is_same_v<T, bool>) {
    return *element != 0;
  } else {
    T stored;
    std::memcpy(&stored, element, sizeof stored);
    return stored;
  }
}

template <typename T, auto kWiden>
std::string Format(const char* element, int digits) {
  const auto value = kWiden(Read<T>(element));
  if constexpr (std::is_floating_point_v<decltype(value)>) {
    if (digits > 0) return fmt::format("{:.{}g}", value, digits);
  }
  return fmt::format("{}", value);
}

template <typename T, auto kWiden>
Number Load(const char* element) {
  return kWiden(Read<T>(element));
}

template <typename T>
bool Store(Number value, char* element) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (value != std::trunc(value) || value < Limits::min() || value > Limits::max()) return false;
  }
  const auto held = static_cast<T>(value);
  std::memcpy(element, &held, sizeof held);
  return std::isinf(static_cast<Number>(held)) == std::isinf(value);
}

// Stores an FP16 or a BF16, which has a sign, an exponent, and `kFractionBits` of fraction.
template <int kFractionBits>
bool StoreHalf(Number value, char* element) {
  constexpr int kLeastExponent = 2 - (1 << (14 - kFractionBits));
  constexpr int kInfinity = 0x7FFF >> kFractionBits << kFractionBits;
  int bits = std::isnan(value) ? kInfinity | 1 << (kFractionBits - 1) : kInfinity;
  if (std::isfinite(value)) {
    const int exponent = value == 0 ? kLeastExponent : std::max(std::ilogb(value), kLeastExponent);
    const Number significand = std::rint(std::ldexp(std::abs(value), kFractionBits - exponent));
    // The significand's leading bit adds 1 to the exponent, and so does a carry from rounding.
    bits = ((exponent - kLeastExponent) << kFractionBits) + static_cast<int>(significand);
    if (bits >= kInfinity) return false;
  }
  const auto held = static_cast<uint16_t>(std::signbit(value) ? bits | 0x8000 : bits);
  std::memcpy(element, &held, sizeof held);
  return true;
}

template <typename T, auto kWiden = Same<T>, auto kStore = Store<T>>
constexpr ElementType TypeFor(std::string_view datatype, std::string_view numpy) {
  return {datatype, numpy, sizeof(T), Format<T, kWiden>, Load<T, kWiden>, kStore};
}

constexpr ElementType kTypes[] = {
    TypeFor<bool>("BOOL", "b1"),
    TypeFor<int8_t>("INT8", "i1"),
    TypeFor<int16_t>("INT16", "i2"),
    TypeFor<int32_t>("INT32", "i4"),
    TypeFor<int64_t>("INT64", "i8"),
    TypeFor<uint8_t>("UINT8", "u1"),
    TypeFor<uint16_t>("UINT16", "u2"),
    TypeFor<uint32_t>("UINT32", "u4"),
    TypeFor<uint64_t>("UINT64", "u8"),
    TypeFor<float>("FP32", "f4"),
    TypeFor<double>("FP64", "f8"),
    TypeFor<uint16_t, FromHalf, StoreHalf<10>>("FP16", "f2"),
    TypeFor<uint16_t, FromBfloat, StoreHalf<7>>("BF16", ""),
};

const ElementType* Find(std::string_view key, std::string_view ElementType::*field) {
  const auto* found = std::ranges::find(kTypes, key, field);
  return found != std::end(kTypes) && !key.empty() ? found : nullptr;
}

}  // namespace

const ElementType* ElementType::Named(std::string_view datatype) {
  return Find(datatype, &ElementType::datatype);
}

const ElementType* ElementType::FromNumpy(std::string_view code) {
  return Find(code, &ElementType::numpy);
}

}  // namespace ragtime::cli
