#ifndef RAGTIME_SERVER_PORTS_H_
#define RAGTIME_SERVER_PORTS_H_

#include <functional>
#include <memory>

#include "server/api/model_control.h"
#include "server/net/listener.h"
#include "server/options.h"
#include "server/rpc/health.h"
#include "server/server_state.h"

namespace ragtime {

// The ports that the server listens on. Destroying them cancels the requests that are left.
class Ports {
 public:
  // `on_accepting` is told when the gRPC port can no longer accept connections, or can again.
  static absl::StatusOr<std::unique_ptr<Ports>> Open(const Options& options, ServerState& state,
                                                     Health& health, const ModelControl& control,
                                                     std::function<void(bool)> on_accepting);

  // Takes no more requests for inference, and waits up to `timeout` for those that were taken.
  // Probes are answered meanwhile.
  void Drain(absl::Duration timeout);

 private:
  Ports(const Options& options, ServerState& state) : options_(options), state_(state) {}

  absl::Status OpenHttp(const ModelControl& control);
  absl::Status OpenGrpc(Health& health, const ModelControl& control,
                        std::function<void(bool)> on_accepting);
  // Returns the options for a port whose connections have this much memory, and this share of the
  // process's descriptors.
  Listener::Options OptionsFor(int port, bool has_tls, int64_t bytes, int share) const;
  void Log() const;

  const Options& options_;
  ServerState& state_;
  std::unique_ptr<Listener> http_;
  std::unique_ptr<Listener> https_;  // It is null without --https-port.
  std::unique_ptr<Listener> metrics_;
  std::unique_ptr<Listener> probes_;  // It is null without --probe-port.
  std::unique_ptr<Listener> grpc_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_PORTS_H_
