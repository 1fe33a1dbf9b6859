#include "server/wire.h"

#include "proto/limits.h"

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

absl::Status CheckReplySize(int64_t bytes) {
  if (bytes <= kMaxMessageBytes) return absl::OkStatus();
  return Exhausted(
      "the reply would take {} bytes, past the limit of {}; send fewer sequences at once", bytes,
      kMaxMessageBytes);
}

}  // namespace ragtime
