#ifndef SERVER_COMPUTE_SERVICE_H_
#define SERVER_COMPUTE_SERVICE_H_

#include <grpcpp/generic/async_generic_service.h>

#include "engine/scheduler/scheduler.h"
#include "server/admission.h"
#include "server/metrics.h"
#include "server/repository.h"

namespace ragtime {

// Serves the calls that run a model: Predict and ModelInfer.
//
// A unary handler would start only once the whole message had arrived, too late to bound memory.
// So these are generic streams that read one message, once admitted. Clients see no difference.
class ComputeService : public grpc::CallbackGenericService {
 public:
  ComputeService(const Repository& repository, Scheduler& scheduler, Metrics& metrics)
      : repository_(repository), scheduler_(scheduler), metrics_(metrics) {}

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override;

 private:
  template <typename Codec>
  class Call;

  const Repository& repository_;
  Scheduler& scheduler_;
  Metrics& metrics_;
  Admission admission_{{}};
};

}  // namespace ragtime

#endif  // SERVER_COMPUTE_SERVICE_H_
