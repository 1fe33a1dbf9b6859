#ifndef RAGTIME_SERVER_SERVER_H_
#define RAGTIME_SERVER_SERVER_H_

#include <functional>
#include <memory>
#include <stop_token>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/options.h"
#include "server/ports.h"
#include "server/repository/loader.h"
#include "server/server_state.h"

namespace ragtime {

// Owns the ports and the models, from start-up to shutdown.
class Server {
 public:
  using OnFatalError = std::function<void(const absl::Status&)>;

  // Opens the ports, and then loads the models in the background. Calls `on_fatal_error` with the
  // reason if too few of them load for the server to go on.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const Options& options, const Target& target,
                                                       Profiler& profiler,
                                                       OnFatalError on_fatal_error);
  // Finishes the requests that were accepted.
  ~Server();

  // Makes the server report that it is not ready, from now on. It goes on serving.
  void Drain();
  // Starts the drain time, refuses new sequences, and serves on until the open ones have ended.
  // `pause` waits for a moment, and returns false to give up on them.
  void FinishSequences(absl::FunctionRef<bool(absl::Duration)> pause);

 private:
  Server(const Options& options, const Target& target, Profiler& profiler,
         std::unique_ptr<Authenticator> authenticator);

  absl::Status OpenPorts();
  void StartBackgroundWork(OnFatalError on_fatal_error);
  // Fails if the server must exit, now that this many models of the start-up set have loaded.
  absl::Status CheckStartUp(int loaded) const;
  // These two are the server's ModelControl.
  void ChangeModel(ModelControl::Change change, const std::string& name,
                   const ModelControl::Changed& done);
  void Index(const inference::RepositoryIndexRequest& request, const ModelControl::Indexed& done);
  void Poll();
  // Passes a change of readiness on to grpc.health.v1 and the log. The other probes ask the
  // state themselves.
  void PublishReadiness();

  const Options options_;
  ServerState state_;
  Loader loader_;
  std::stop_source stopping_;
  absl::Duration drain_time_ = absl::Seconds(options_.drain_seconds);  // What is left of it.

  Health health_;
  absl::Mutex readiness_mutex_;
  bool was_ready_ ABSL_GUARDED_BY(readiness_mutex_) = false;
  TaskQueue loading_{1};  // After start-up, only this thread uses the loader.
  TaskQueue indexing_{1};
  std::unique_ptr<Ports> ports_;
  std::jthread poller_;
  std::jthread trimmer_;
  std::jthread credential_reader_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SERVER_H_
