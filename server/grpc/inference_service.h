#ifndef RAGTIME_SERVER_GRPC_INFERENCE_SERVICE_H_
#define RAGTIME_SERVER_GRPC_INFERENCE_SERVICE_H_

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>

#include "server/server_state.h"

namespace ragtime {

// Serves the calls that run a model: Predict, ModelInfer and ModelStreamInfer.
//
// A unary handler would start only once the whole message had arrived, too late to bound memory.
// So all three are served as generic streams, and a unary call reads its message only once it is
// admitted. Clients see no difference.
class InferenceService : public grpc::CallbackGenericService {
 public:
  explicit InferenceService(ServerState& state) : state_(state) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

 private:
  ServerState& state_;
  std::atomic<int> streams_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_INFERENCE_SERVICE_H_
