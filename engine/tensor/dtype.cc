#include "engine/tensor/dtype.h"

#include <iterator>

namespace ragtime {
namespace {

struct Description {
  std::string_view name;
  int64_t bytes = 0;
};

// The index is ONNX's number. The gaps are types that Ragtime lacks.
constexpr Description kTypes[] = {
    {},
    {"FP32", 4},
    {"UINT8", 1},
    {"INT8", 1},
    {"UINT16", 2},
    {"INT16", 2},
    {"INT32", 4},
    {"INT64", 8},
    {"BYTES", 8},
    {"BOOL", 1},
    {"FP16", 2},
    {"FP64", 8},
    {"UINT32", 4},
    {"UINT64", 8},
    {},
    {},
    {"BF16", 2},
    {"FP8E4M3FN", 1},
    {"FP8E4M3FNUZ", 1},
    {"FP8E5M2", 1},
    {"FP8E5M2FNUZ", 1},
    {"UINT4", 1},
    {"INT4", 1},
    {"FP4E2M1", 1},
    {"FP8E8M0", 1},
    {"UINT2", 1},
    {"INT2", 1},
    {"FP6E2M3", 1},
    {"FP6E3M2", 1},
};

}  // namespace

std::string_view DTypeName(DType dtype) { return kTypes[static_cast<int>(dtype)].name; }

int64_t ElementBytes(DType dtype) { return kTypes[static_cast<int>(dtype)].bytes; }

std::optional<DType> DTypeNumbered(int64_t onnx_number, TypeSet among) {
  if (onnx_number < 0 || onnx_number >= std::ssize(kTypes) ||
      !among.Has(static_cast<DType>(onnx_number))) {
    return std::nullopt;
  }
  return static_cast<DType>(onnx_number);
}

std::optional<DType> DTypeNamed(std::string_view name) {
  for (int i = 0; i < std::ssize(kTypes); ++i) {
    if (kTypes[i].name == name) return DTypeNumbered(i, kSendable);
  }
  return std::nullopt;
}

std::string TypeSet::ToString() const {
  std::string text;
  for (int i = 0; i < std::ssize(kTypes); ++i) {
    if (Has(static_cast<DType>(i))) text.append(text.empty() ? "" : ", ").append(kTypes[i].name);
  }
  return text;
}

}  // namespace ragtime
