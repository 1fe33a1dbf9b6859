// The RPCs that do not run a model: health, metadata and model control. InferenceService has the
// others.

#ifndef RAGTIME_SERVER_GRPC_SERVICES_H_
#define RAGTIME_SERVER_GRPC_SERVICES_H_

#include <grpcpp/impl/service_type.h>

#include <functional>
#include <memory>
#include <string>

#include "server/server_state.h"

namespace ragtime {

enum class Change { kLoad, kUnload };
// Starts to load or unload a model, and calls `done` when that has ended.
using ModelControl = std::function<void(Change, const std::string& name,
                                        std::function<void(const absl::Status&)> done)>;

// Serves ragtime.v1.Inference.
std::unique_ptr<grpc::Service> MakeRagtimeService(ServerState& state);
// Serves inference.GRPCInferenceService.
std::unique_ptr<grpc::Service> MakeOpenInferenceService(ServerState& state, ModelPaths model_paths,
                                                        ModelControl control);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_SERVICES_H_
