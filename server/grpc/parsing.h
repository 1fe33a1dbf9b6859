#ifndef RAGTIME_SERVER_GRPC_PARSING_H_
#define RAGTIME_SERVER_GRPC_PARSING_H_

#include <google/protobuf/message.h>
#include <grpcpp/support/byte_buffer.h>

#include "absl/status/status.h"

namespace ragtime {

// Consumes `bytes`. Two of them can stand for an object of a hundred, so a large message is first
// sized up, and refused with RESOURCE_EXHAUSTED if parsing it would take more than `max_memory`.
absl::Status Parse(grpc::ByteBuffer& bytes, int64_t max_memory, google::protobuf::Message& message);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_PARSING_H_
