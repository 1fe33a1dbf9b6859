#ifndef RAGTIME_SERVER_GRPC_LISTENER_H_
#define RAGTIME_SERVER_GRPC_LISTENER_H_

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>

#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/options.h"

namespace ragtime {

// Returns "host:port", or "[host]:port" for IPv6.
std::string Address(const std::string& host, int port);

// Serves gRPC, with health and reflection, until it is destroyed.
class GrpcListener {
 public:
  // Port 0 picks a free one. `fallback` gets the calls that none of the services takes.
  static absl::StatusOr<std::unique_ptr<GrpcListener>> Open(
      const Options& options, int port, const std::shared_ptr<grpc::ServerCredentials>& credentials,
      const std::vector<grpc::Service*>& services, grpc::CallbackGenericService& fallback);
  ~GrpcListener();

  int port() const { return port_; }

  // Sets the status of every service in grpc.health.v1 except "liveness", which is always SERVING.
  // This is thread-safe.
  void SetReady(bool ready);

  // Stops accepting calls, sends clients a GOAWAY, calls `drain`, and then cancels the calls that
  // are left.
  void Close(absl::FunctionRef<void()> drain);

 private:
  GrpcListener(std::unique_ptr<grpc::Server> server, int port)
      : server_(std::move(server)), port_(port) {}

  const std::unique_ptr<grpc::Server> server_;
  const int port_;
  std::jthread heartbeat_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_LISTENER_H_
