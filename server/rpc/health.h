#ifndef RAGTIME_SERVER_RPC_HEALTH_H_
#define RAGTIME_SERVER_RPC_HEALTH_H_

#include <map>
#include <optional>
#include <string_view>

#include "absl/synchronization/mutex.h"
#include "server/rpc/small_calls.h"

namespace ragtime {

// gRPC's health protocol, grpc.health.v1. The service "liveness" is always SERVING, and "startup"
// is once the server has been ready. "readiness", the empty name and the names of the inference
// services follow SetReady. The class is thread-safe.
class Health {
 public:
  void SetReady(bool ready);

  MakeHandler Check();
  MakeHandler Watch();

 private:
  class Watcher;

  // Returns nullopt if there is no such service.
  std::optional<bool> IsServing(std::string_view service) const;

  mutable absl::Mutex mutex_;
  bool is_ready_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_been_ready_ ABSL_GUARDED_BY(mutex_) = false;
  std::map<Watcher*, GrpcCall::Remote> watchers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_RPC_HEALTH_H_
