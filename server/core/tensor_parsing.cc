#include "server/core/tensor_parsing.h"

namespace ragtime {

absl::StatusOr<DType> ParseDType(const std::string& name) {
  if (const std::optional<DType> dtype = DTypeNamed(name)) return *dtype;
  return Invalid("datatype {} is none of {}", Quoted(name), kSendable.ToString());
}

absl::StatusOr<Tensor> TensorFromStrings(
    Shape shape, const google::protobuf::RepeatedPtrField<std::string>& strings) {
  if (!CheckShape(shape).ok() || CountElements(shape) != strings.size())
    return Invalid("got {} strings, which do not fill the shape {}", strings.size(),
                   ToString(shape));
  Arena heap;
  return MakeStrings(
      std::move(shape), [&](int64_t i) -> std::string_view { return strings[static_cast<int>(i)]; },
      heap);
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
