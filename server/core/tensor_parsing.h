// Turns a message's values into tensors, and checks the sizes of requests and replies.

#ifndef RAGTIME_SERVER_CORE_TENSOR_PARSING_H_
#define RAGTIME_SERVER_CORE_TENSOR_PARSING_H_

#include <google/protobuf/repeated_field.h>

#include <cmath>
#include <cstring>
#include <string>

#include "base/status.h"
#include "engine/tensor/strings.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

absl::StatusOr<DType> ParseDType(const std::string& name);

// These fail with RESOURCE_EXHAUSTED.
absl::Status CheckReplySize(int64_t bytes, int64_t limit);
absl::Status CheckSequenceCount(int64_t count, int64_t limit);

absl::StatusOr<Tensor> TensorFromStrings(
    Shape shape, const google::protobuf::RepeatedPtrField<std::string>& strings);

// Converts typed values. It rounds floats, but refuses any other change of value.
template <typename Field>
absl::StatusOr<Tensor> TensorFromValues(DType dtype, Shape shape, const Field& values) {
  if (dtype == DType::kString) return Invalid("it takes strings, but got numbers");
  if (!kComputable.Has(dtype)) return Invalid("{} must come as raw data", DTypeName(dtype));
  if (CheckShape(shape).ok() && CountElements(shape) != values.size()) {
    return Invalid("got {} values, but shape {} takes {}", values.size(), ToString(shape),
                   CountElements(shape));
  }
  std::string bytes(values.size() * ElementBytes(dtype), '\0');
  RAGTIME_RETURN_IF_ERROR(Dispatch<kComputable>(dtype, [&]<typename T>(T) {
    for (int i = 0; i < values.size(); ++i) {
      // A long double holds any 64-bit integer exactly.
      const auto given = static_cast<long double>(values[i]);
      const T held = Convert<T>(values[i]);
      const bool fits =
          std::is_integral_v<T> ? held == given : std::isinf(held) == std::isinf(given);
      if (!fits) {
        return Invalid("{} cannot hold {}, the value at position {}", DTypeName(dtype), values[i],
                       i);
      }
      std::memcpy(&bytes[i * sizeof(T)], &held, sizeof(T));
    }
    return absl::OkStatus();
  }));
  return Tensor::FromBytes(dtype, std::move(shape), std::move(bytes));
}

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_TENSOR_PARSING_H_
