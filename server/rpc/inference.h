// The gRPC calls that run a model. Each request in them is an InferenceCall.

#ifndef RAGTIME_SERVER_RPC_INFERENCE_H_
#define RAGTIME_SERVER_RPC_INFERENCE_H_

#include <memory>

#include "server/core/codec.h"
#include "server/grpc/call.h"
#include "server/server_state.h"

namespace ragtime {

// Serves one Predict, ModelInfer or Generate.
std::unique_ptr<GrpcCall::Handler> ServeInference(ServerState& state, GrpcCall& call,
                                                  std::unique_ptr<Codec> codec);

// Serves one ModelStreamInfer. Its requests run concurrently, and are answered in order. A request
// that fails gets a reply with the error, and the stream goes on.
absl::StatusOr<std::unique_ptr<GrpcCall::Handler>> ServeInferenceStream(ServerState& state,
                                                                        GrpcCall& call);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_RPC_INFERENCE_H_
