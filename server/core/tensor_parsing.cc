#include "server/core/tensor_parsing.h"

namespace ragtime {

absl::StatusOr<DType> ParseDType(const std::string& name) {
  if (const std::optional<DType> dtype = DTypeNamed(name)) return *dtype;
  return Invalid("datatype {} is none of {}", Quoted(name), kAnyType.ToString());
}

absl::Status CheckReplySize(int64_t bytes, int64_t limit) {
  if (bytes <= limit) return absl::OkStatus();
  return Exhausted(
      "the reply would take {} bytes, past the limit of {}; send fewer sequences at once", bytes,
      limit);
}

absl::Status CheckSequenceCount(int64_t count, int64_t limit) {
  if (count <= limit) return absl::OkStatus();
  return Exhausted("there are {} sequences, past the limit of {}", count, limit);
}

}  // namespace ragtime
