#ifndef SERVER_SERVER_H_
#define SERVER_SERVER_H_

#include <grpcpp/server.h>

#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "server/compute_service.h"
#include "server/http_port.h"
#include "server/options.h"

namespace ragtime {

// The three ports, and all that stands behind them.
class Server {
 public:
  // Opens the ports. The repository's models may load afterwards.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options,
                                                       const Repository& repository);
  // Gives calls in progress a few seconds to finish.
  ~Server();

  // Tells grpc.health.v1 whether the repository is ready. The other probes ask it themselves.
  void UpdateHealth();

 private:
  Server(const Options& options, const Repository& repository);

  absl::Status OpenHttp(const Options& options);
  absl::StatusOr<int> OpenGrpc(const Options& options);

  const Repository& repository_;
  Metrics metrics_;
  Scheduler scheduler_;
  ComputeService compute_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<HttpPort> probes_;
  std::unique_ptr<HttpPort> metrics_port_;
  std::unique_ptr<grpc::Server> grpc_;
  std::jthread heartbeat_;
};

}  // namespace ragtime

#endif  // SERVER_SERVER_H_
