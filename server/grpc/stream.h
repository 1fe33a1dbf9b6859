#ifndef RAGTIME_SERVER_GRPC_STREAM_H_
#define RAGTIME_SERVER_GRPC_STREAM_H_

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>

#include "server/server_state.h"

namespace ragtime {

// Serves one ModelStreamInfer. Its requests run side by side and are answered in order, and one
// that fails gets a reply like any other. `open_streams` counts it until it has deleted itself.
grpc::ServerGenericBidiReactor* StartStream(ServerState& state,
                                            const grpc::CallbackServerContext& context,
                                            std::atomic<int>& open_streams);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_STREAM_H_
