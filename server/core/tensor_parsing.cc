#include "server/core/tensor_parsing.h"

namespace ragtime {

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients drop trailers of more than 8 KB, and escaping can triple a message.
  constexpr size_t kMostBytes = 2500;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(MessageOf(status).substr(0, kMostBytes))};
}

absl::StatusOr<DType> ParseDType(const std::string& name) {
  if (const std::optional<DType> dtype = DTypeNamed(name)) return *dtype;
  return Invalid("datatype {} is none of {}", Quoted(name), kAnyType.ToString());
}

absl::Status WhyCancelled(const grpc::ServerContextBase& context) {
  // The client's clock runs out first, by the time that the call took to arrive.
  constexpr std::chrono::milliseconds kSlack{10};
  const bool late = std::chrono::system_clock::now() + kSlack >= context.deadline();
  return late ? absl::DeadlineExceededError("the deadline passed")
              : absl::CancelledError("the client gave up");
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
