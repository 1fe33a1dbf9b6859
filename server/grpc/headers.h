// The headers that gRPC's protocol adds to HTTP/2.

#ifndef RAGTIME_SERVER_GRPC_HEADERS_H_
#define RAGTIME_SERVER_GRPC_HEADERS_H_

#include <chrono>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace ragtime {

// What a call's headers say. Those that are not named here are ignored.
struct RequestHeaders {
  using Clock = std::chrono::steady_clock;
  enum class Compression { kNone, kGzipOrDeflate, kOther };

  // Takes in one header. Its name is in lower case.
  void Add(std::string_view name, std::string_view value, Clock::time_point now);
  // Fails if a message is compressed in a way that the server cannot undo.
  absl::Status CheckCompression(bool is_compressed) const;

  bool is_post = false;
  bool is_grpc = false;  // Whether the content type is gRPC's.
  std::string path;      // It is "/package.Service/Method".
  std::string authorization;
  Clock::time_point deadline = Clock::time_point::max();
  Compression compression = Compression::kNone;
  absl::Status error;  // A header was malformed.
};

// Returns the value of the trailer grpc-message.
std::string StatusMessage(const absl::Status& status);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_HEADERS_H_
