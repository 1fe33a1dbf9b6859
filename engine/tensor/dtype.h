// Element types.

#ifndef RAGTIME_ENGINE_TENSOR_DTYPE_H_
#define RAGTIME_ENGINE_TENSOR_DTYPE_H_

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace ragtime {

// The numbers are ONNX's. A bool is one byte, 0 or 1. FP16 and BF16 elements can be copied and
// cast, but the CPU's operators do not compute with them. The same holds for the types from 17 on,
// which small_types.h describes. strings.h describes strings.
enum class DType : uint8_t {
  kUndefined = 0,
  kFloat32 = 1,
  kUint8 = 2,
  kInt8 = 3,
  kUint16 = 4,
  kInt16 = 5,
  kInt32 = 6,
  kInt64 = 7,
  kString = 8,
  kBool = 9,
  kFloat16 = 10,
  kFloat64 = 11,
  kUint32 = 12,
  kUint64 = 13,
  kBfloat16 = 16,
  kFloat8E4M3Fn = 17,
  kFloat8E4M3Fnuz = 18,
  kFloat8E5M2 = 19,
  kFloat8E5M2Fnuz = 20,
  kUint4 = 21,
  kInt4 = 22,
  kFloat4E2M1 = 23,
  kFloat8E8M0 = 24,
  kUint2 = 25,
  kInt2 = 26,
  kFloat6E2M3 = 27,
  kFloat6E3M2 = 28,
};

// Returns "FP32", "INT64", "BOOL" and so on, which are the names that the APIs use.
std::string_view DTypeName(DType dtype);
std::optional<DType> DTypeNamed(std::string_view name);  // It finds only those in kSendable.
int64_t ElementBytes(DType dtype);

struct TypeSet {
  constexpr TypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) bits |= 1U << static_cast<int>(dtype);
  }
  constexpr bool Has(DType dtype) const { return (bits >> static_cast<int>(dtype) & 1U) != 0; }
  constexpr TypeSet operator|(TypeSet other) const {
    other.bits |= bits;
    return other;
  }
  std::string ToString() const;

  uint32_t bits = 0;
};

inline constexpr TypeSet kBools = {DType::kBool};
inline constexpr TypeSet kFloats = {DType::kFloat32, DType::kFloat64};
inline constexpr TypeSet kHalves = {DType::kFloat16, DType::kBfloat16};
inline constexpr TypeSet kInt8Types = {DType::kInt8, DType::kUint8};
inline constexpr TypeSet kUnsigned = {DType::kUint8, DType::kUint16, DType::kUint32,
                                      DType::kUint64};
inline constexpr TypeSet kIndices = {DType::kInt32, DType::kInt64};
inline constexpr TypeSet kWideNumbers = kFloats | kIndices;
inline constexpr TypeSet kIntegers =
    kIndices | TypeSet{DType::kInt8,   DType::kInt16,  DType::kUint8,
                       DType::kUint16, DType::kUint32, DType::kUint64};
inline constexpr TypeSet kSigned = kWideNumbers | TypeSet{DType::kInt8, DType::kInt16};
inline constexpr TypeSet kNumbers = kFloats | kIntegers;
inline constexpr TypeSet kComputable = kNumbers | kBools;
inline constexpr TypeSet kAnyType = kComputable | kHalves;
inline constexpr TypeSet kStrings = {DType::kString};
inline constexpr TypeSet kSmallSigned = {DType::kInt4, DType::kInt2};
inline constexpr TypeSet kSmallIntegers = kSmallSigned | TypeSet{DType::kUint4, DType::kUint2};
inline constexpr TypeSet kSmallFloats = {
    DType::kFloat8E4M3Fn, DType::kFloat8E4M3Fnuz, DType::kFloat8E5M2, DType::kFloat8E5M2Fnuz,
    DType::kFloat4E2M1,   DType::kFloat8E8M0,     DType::kFloat6E2M3, DType::kFloat6E3M2};
inline constexpr TypeSet kSmallTypes = kSmallIntegers | kSmallFloats;
inline constexpr TypeSet kSendable = kAnyType | kStrings;  // The protocols have names for these.
inline constexpr TypeSet kCopyable = kSendable | kSmallTypes;

std::optional<DType> DTypeNumbered(int64_t onnx_number, TypeSet among = kAnyType);

// clang-format off
#define RAGTIME_FOR_EACH_COMPUTABLE_TYPE(X)                                       \
  X(kFloat32, float) X(kFloat64, double) X(kBool, bool)                           \
  X(kInt8, int8_t) X(kInt16, int16_t) X(kInt32, int32_t) X(kInt64, int64_t)       \
  X(kUint8, uint8_t) X(kUint16, uint16_t) X(kUint32, uint32_t) X(kUint64, uint64_t)
// clang-format on

template <typename T>
inline constexpr DType kDTypeOf = DType::kUndefined;
#define RAGTIME_DEFINE_DTYPE_OF(name, T) \
  template <>                            \
  inline constexpr DType kDTypeOf<T> = DType::name;
RAGTIME_FOR_EACH_COMPUTABLE_TYPE(RAGTIME_DEFINE_DTYPE_OF)
#undef RAGTIME_DEFINE_DTYPE_OF

// Returns visit(T{}) for the C++ type of `dtype`, which must be in kTypes:
//   Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) { Scale(x.data<T>()); });
template <TypeSet kTypes, typename Visitor>
auto Dispatch(DType dtype, const Visitor& visit) {
#define RAGTIME_VISIT(name, T)                                 \
  if constexpr (kTypes.Has(DType::name)) {                     \
    if (dtype == DType::name) return visit(static_cast<T>(0)); \
  }
  RAGTIME_FOR_EACH_COMPUTABLE_TYPE(RAGTIME_VISIT)
#undef RAGTIME_VISIT
  std::abort();
}

// A cast that is defined for every value: a float beyond an integer type saturates, and NaN is 0.
template <typename To, typename From>
To Convert(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

// The type to compute with T in, so that integers wrap around instead of overflowing.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_DTYPE_H_
