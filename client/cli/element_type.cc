#include "client/cli/element_type.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace ragtime::cli {
namespace {

float FromHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

float FromBfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

template <typename T>
T Same(T value) {
  return value;
}

template <typename T, auto kWiden = Same<T>>
std::string Format(const char* element, int digits) {
  T stored;
  std::memcpy(&stored, element, sizeof stored);
  const auto value = kWiden(stored);
  if constexpr (std::is_floating_point_v<decltype(value)>) {
    if (digits > 0) return fmt::format("{:.{}g}", value, digits);
  }
  return fmt::format("{}", value);
}

constexpr ElementType kTypes[] = {
    {"BOOL", "b1", 1, Format<bool>},
    {"INT8", "i1", 1, Format<int8_t>},
    {"INT16", "i2", 2, Format<int16_t>},
    {"INT32", "i4", 4, Format<int32_t>},
    {"INT64", "i8", 8, Format<int64_t>},
    {"UINT8", "u1", 1, Format<uint8_t>},
    {"UINT16", "u2", 2, Format<uint16_t>},
    {"UINT32", "u4", 4, Format<uint32_t>},
    {"UINT64", "u8", 8, Format<uint64_t>},
    {"FP32", "f4", 4, Format<float>},
    {"FP64", "f8", 8, Format<double>},
    {"FP16", "f2", 2, Format<uint16_t, FromHalf>},
    {"BF16", "", 2, Format<uint16_t, FromBfloat>},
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
