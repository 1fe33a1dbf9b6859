// Converts between Ragtime's statuses and gRPC's.

#ifndef RAGTIME_SERVER_GRPC_STATUS_H_
#define RAGTIME_SERVER_GRPC_STATUS_H_

#include <grpcpp/server_context.h>

#include "absl/status/status.h"

namespace ragtime {

grpc::Status ToGrpc(const absl::Status& status);

// Returns DEADLINE_EXCEEDED or CANCELLED, for a call that gRPC has cancelled.
absl::Status WhyCancelled(const grpc::ServerContextBase& context);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_STATUS_H_
