#ifndef RAGTIME_SERVER_GRPC_STREAM_H_
#define RAGTIME_SERVER_GRPC_STREAM_H_

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>

#include "server/server_state.h"

namespace ragtime {

// Serves one ModelStreamInfer. Its requests run concurrently, and are answered in order. A request
// that fails gets a reply with the error, and the stream goes on. `open_streams` counts the stream
// until gRPC is done with it.
grpc::ServerGenericBidiReactor* StartStream(ServerState& state,
                                            const grpc::CallbackServerContext& context,
                                            std::atomic<int>& open_streams);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_STREAM_H_
