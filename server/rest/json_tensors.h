// Tensors as arrays of JSON.

#ifndef RAGTIME_SERVER_REST_JSON_TENSORS_H_
#define RAGTIME_SERVER_REST_JSON_TENSORS_H_

#include <vector>

#include "engine/json/reader.h"
#include "server/api/tensor_bytes.h"

namespace ragtime {

// The numbers of a value and of the arrays in it, in row-major order.
struct JsonNumbers {
  // Notes an error unless all arrays at one depth have the same size.
  static JsonNumbers Read(JsonValue value);

  // Returns the bytes of a tensor. It rounds floats, but refuses any other change of value.
  absl::StatusOr<std::string> ToBytes(DType dtype) const;

  Shape shape;
  std::vector<long double> values;  // These hold any 64-bit integer exactly.
};

// The same for strings.
struct JsonStrings {
  // Whether the value is a string, or arrays with nothing but strings in them and at least one.
  static bool AreIn(JsonValue value);
  static JsonStrings Read(JsonValue value);

  Shape shape;
  std::vector<std::string> values;
};

// Returns arrays that are nested as `shape` says.
Reply JsonArray(TensorBytes bytes, DType dtype, const Shape& shape);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REST_JSON_TENSORS_H_
