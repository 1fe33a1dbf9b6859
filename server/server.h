#ifndef RAGTIME_SERVER_SERVER_H_
#define RAGTIME_SERVER_SERVER_H_

#include <functional>
#include <memory>
#include <stop_token>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/grpc/inference_service.h"
#include "server/grpc/listener.h"
#include "server/grpc/services.h"
#include "server/http/listener.h"
#include "server/options.h"
#include "server/repository/loader.h"
#include "server/server_state.h"

namespace ragtime {

// The ports, the models behind them, and their life from start to stop.
class Server {
 public:
  using GiveUp = std::function<void(const absl::Status&)>;

  // Opens the ports, and then loads the models in the background. Calls `give_up` with the reason
  // if too few of them load for the server to go on.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options, const Target& target,
                                                       GiveUp give_up);
  // Finishes the requests that were accepted.
  ~Server();

  // Turns unready for good, but goes on serving.
  void Drain();

 private:
  Server(const Options& options, const Target& target, Authenticator authenticator);

  absl::Status OpenPorts();
  void StartBackgroundWork(GiveUp give_up);
  // Whether the server may go on, now that this many models of the start-up set have loaded.
  absl::Status CheckStartUp(int loaded) const;
  void Control(Change change, const std::string& name,
               const std::function<void(const absl::Status&)>& done);
  void Poll();
  // Tells grpc.health.v1 and the log. The other probes ask the repository themselves.
  void PublishReadiness();

  const Options options_;
  ServerState state_;
  Loader loader_;
  std::stop_source stopping_;

  InferenceService compute_{state_};
  grpc::CallbackGenericService unimplemented_;
  const std::unique_ptr<grpc::Service> ragtime_service_;
  const std::unique_ptr<grpc::Service> open_inference_service_;
  std::unique_ptr<HttpListener> http_port_;
  std::unique_ptr<HttpListener> metrics_port_;
  std::unique_ptr<GrpcListener> probe_port_;  // May be null.
  std::unique_ptr<GrpcListener> grpc_port_;

  absl::Mutex readiness_mutex_;
  bool was_ready_ ABSL_GUARDED_BY(readiness_mutex_) = false;
  TaskQueue loading_{1};  // The only thread that uses the loader.
  std::jthread poller_;
  std::jthread trimmer_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SERVER_H_
