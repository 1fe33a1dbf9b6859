// Turns a request's bytes into a protobuf message. A few bytes on the wire can become gigabytes, so
// each step has a function that tells, without allocating, how much memory it will take.

#ifndef RAGTIME_SERVER_CORE_PARSING_H_
#define RAGTIME_SERVER_CORE_PARSING_H_

#include <google/protobuf/message.h>

#include <string_view>

#include "absl/status/statusor.h"
#include "server/core/wire_message.h"

namespace ragtime {

// Fails with RESOURCE_EXHAUSTED, in the words that gRPC's own servers use.
absl::Status CheckMessageSize(int64_t bytes, int64_t limit);
// Fails with RESOURCE_EXHAUSTED if a message would take more than `limit` once it is parsed.
absl::Status CheckParsedSize(int64_t bytes, int64_t limit);

// These take gzip's format and zlib's, which gRPC and HTTP call "deflate". The first gives up as
// soon as the size is past `limit`.
absl::StatusOr<int64_t> InflatedSize(std::string_view compressed, int64_t limit);
WireMessage Inflate(std::string_view compressed, int64_t inflated_size,
                    const google::protobuf::Descriptor* type);

// Estimates the memory of the parsed message, and of the tensors that are made from its typed
// values. It gives up with RESOURCE_EXHAUSTED as soon as that is past `limit`.
absl::StatusOr<int64_t> ParsedSize(const WireMessage& wire,
                                   const google::protobuf::Descriptor& type, int64_t limit);
// `message` must be empty. It takes over the fields that were cut out.
absl::Status Parse(WireMessage wire, google::protobuf::Message& message);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_PARSING_H_
