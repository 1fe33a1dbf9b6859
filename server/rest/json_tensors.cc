#include "server/rest/json_tensors.h"

#include <algorithm>
#include <charconv>

#include "engine/json/writer.h"
#include "engine/tensor/half.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

long double NumberOf(JsonValue value) {
  if (value.is_string()) {
    if (value.String() == "NaN") return NAN;
    if (value.String() == "Infinity") return INFINITY;
    if (value.String() == "-Infinity") return -INFINITY;
  }
  return value.NumberOrBool();
}

Shape NestingOf(JsonValue value) {
  Shape shape;
  for (JsonValue level = value; level.is_array(); level = level.At(0)) {
    shape.push_back(std::ssize(level));
    if (shape.back() == 0) break;
  }
  return shape;
}

void Flatten(JsonValue value, Ints shape, const auto& take) {
  if (shape.empty()) return take(value);
  if (!value.is_array() || std::ssize(value) != shape[0]) {
    return value.Fail(fmt::format("must be an array of {}, like the first at its depth", shape[0]));
  }
  for (const JsonValue part : value) Flatten(part, shape.subspan(1), take);
}

void AppendElement(const Tensor& block, int64_t i, std::string& to) {
  if (block.dtype() == DType::kString) {
    to += JsonString(StringAt(block, i));
    return;
  }
  if (kHalves.Has(block.dtype())) {
    return AppendJson(static_cast<float>(HalfValue(block.dtype(), block.data<uint16_t>()[i])), to);
  }
  Dispatch<kComputable>(block.dtype(), [&]<typename T>(T) {
    const T value = block.data<T>()[i];
    if constexpr (std::is_same_v<T, bool>) {
      to += value ? "true" : "false";
    } else if constexpr (std::is_integral_v<T>) {
      char text[24];
      to.append(text, std::to_chars(text, std::end(text), value).ptr);
    } else {
      AppendJson(value, to);
    }
  });
}

// Returns how many arrays end, and start, between the element at `place` and the one before it.
int CountBoundaries(Ints shape, int64_t place) {
  int count = 0;
  for (auto size = shape.rbegin(); size != shape.rend() && place % *size == 0; ++size) {
    place /= *size;
    ++count;
  }
  return count;
}

}  // namespace

JsonNumbers JsonNumbers::Read(JsonValue value) {
  JsonNumbers numbers = {NestingOf(value)};
  Flatten(value, numbers.shape, [&](JsonValue each) { numbers.values.push_back(NumberOf(each)); });
  return numbers;
}

bool JsonStrings::AreIn(JsonValue value) {
  if (!value.is_array()) return value.is_string();
  for (const JsonValue part : value) {
    if (!AreIn(part)) return false;
  }
  return std::ssize(value) > 0;
}

JsonStrings JsonStrings::Read(JsonValue value) {
  JsonStrings strings = {NestingOf(value)};
  Flatten(value, strings.shape, [&](JsonValue each) { strings.values.push_back(each.String()); });
  return strings;
}

absl::StatusOr<std::string> JsonNumbers::ToBytes(DType dtype) const {
  const bool is_half = kHalves.Has(dtype);
  RAGTIME_ASSIGN_OR_RETURN(const Tensor tensor, TensorFromValues(is_half ? DType::kFloat64 : dtype,
                                                                 {std::ssize(values)}, values));
  if (!is_half) return std::string(tensor.data<char>(), tensor.byte_size());
  std::string bytes;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const uint16_t bits = HalfBits(dtype, tensor.DoubleAt(i));
    if (std::isinf(HalfValue(dtype, bits)) && !std::isinf(tensor.DoubleAt(i))) {
      return Invalid("{} cannot hold {}, the value at position {}", DTypeName(dtype),
                     tensor.DoubleAt(i), i);
    }
    bytes.append(reinterpret_cast<const char*>(&bits), sizeof bits);
  }
  return bytes;
}

Reply JsonArray(TensorBytes bytes, DType dtype, const Shape& shape) {
  static constexpr int64_t kBlock = 512;
  // The axes before one of size 0 hold empty arrays in place of elements.
  Shape outer(shape.begin(), std::ranges::find(shape, 0));
  const int64_t count = CountElements(outer), held_bytes = bytes.held_bytes;
  return InPieces((count + kBlock - 1) / kBlock, held_bytes,
                  [bytes = std::move(bytes), dtype, outer, count](int64_t piece, std::string& to) {
                    const int64_t first = piece * kBlock, size = std::min(kBlock, count - first);
                    const Tensor block = bytes.Read(dtype, first, bytes.size > 0 ? size : 0);
                    for (int64_t i = 0; i < size; ++i) {
                      const int boundaries = CountBoundaries(outer, first + i);
                      if (first + i > 0) to.append(boundaries, ']') += ',';
                      to.append(boundaries, '[');
                      if (bytes.size > 0) {
                        AppendElement(block, i, to);
                      } else {
                        to += "[]";
                      }
                    }
                    if (first + size == count) to.append(outer.size(), ']');
                  });
}

}  // namespace ragtime
