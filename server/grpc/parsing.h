#ifndef RAGTIME_SERVER_GRPC_PARSING_H_
#define RAGTIME_SERVER_GRPC_PARSING_H_

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"

namespace ragtime {

// Parses `bytes` into `message`, and clears `bytes`. Two bytes on the wire can become an object of
// a hundred bytes. So the memory for a large message is estimated first, and the message is refused
// with RESOURCE_EXHAUSTED if that exceeds `max_memory`.
absl::Status Parse(grpc::ByteBuffer& bytes, int64_t max_memory, google::protobuf::Message& message);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_PARSING_H_
