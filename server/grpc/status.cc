#include "server/grpc/status.h"

#include <chrono>

#include "base/status.h"

namespace ragtime {

grpc::Status ToGrpc(const absl::Status& status) {
  // Clients drop trailers of more than 8 KB, and escaping can triple a message.
  constexpr size_t kMostBytes = 2500;
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(MessageOf(status).substr(0, kMostBytes))};
}

absl::Status WhyCancelled(const grpc::ServerContextBase& context) {
  // The client's deadline passes slightly before the server's, by the time that the call took to
  // arrive.
  constexpr std::chrono::milliseconds kSlack{10};
  const bool late = std::chrono::system_clock::now() + kSlack >= context.deadline();
  return late ? absl::DeadlineExceededError("the deadline passed")
              : absl::CancelledError("the client gave up");
}

}  // namespace ragtime
