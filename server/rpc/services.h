// The gRPC methods that the server's ports offer.

#ifndef RAGTIME_SERVER_RPC_SERVICES_H_
#define RAGTIME_SERVER_RPC_SERVICES_H_

#include "server/api/model_control.h"
#include "server/grpc/session.h"
#include "server/rpc/health.h"
#include "server/server_state.h"

namespace ragtime {

// Serves grpc.health.v1.Health and reflection. `health` must outlive the result.
GrpcService ProbeService(ServerState& state, Health& health);
// Also serves ragtime.v1.Inference and inference.GRPCInferenceService.
GrpcService FullService(ServerState& state, Health& health, const ModelControl& control);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_RPC_SERVICES_H_
