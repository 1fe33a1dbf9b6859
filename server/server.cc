#include "server/server.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include <future>

#include "base/status.h"
#include "server/http_routes.h"

namespace ragtime {

Server::Server(const Options& options, const Target& target, Guard guard)
    : options_(options),
      backend_(options.limits, options.threads, std::move(guard)),
      loader_(options.shelves, target, backend_.repository),
      ragtime_service_(MakeRagtimeService(backend_)),
      open_inference_service_(
          MakeOpenInferenceService(backend_, std::bind_front(&Server::Control, this))) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, const Target& target,
                                                      std::function<void()> give_up) {
  RAGTIME_ASSIGN_OR_RETURN(Guard guard, Guard::Make(options.security));
  std::unique_ptr<Server> owned(new Server(options, target, std::move(guard)));
  Server* server = owned.get();
  RAGTIME_RETURN_IF_ERROR(server->loader_.Announce());
  RAGTIME_RETURN_IF_ERROR(server->OpenPorts());
  spdlog::info("computing on {}, with {} threads", target.ToString(), options.threads);

  server->WithLoader([server, give_up = std::move(give_up)] {
    const int loaded = server->loader_.LoadAnnounced(server->stopping_.get_token());
    if (server->stopping_.stop_requested()) return absl::OkStatus();
    if (loaded == 0 && !server->options_.shelves.may_change) {
      give_up();
    } else if (!server->backend_.repository.ready()) {
      spdlog::info("serving, but not ready");
    }
    return absl::OkStatus();
  });
  if (options.poll_seconds > 0) {
    server->poller_ = Repeat(absl::Seconds(options.poll_seconds), [server] {
      // Waiting keeps two polls a whole interval apart, however long a load takes.
      std::promise<void> polled;
      server->WithLoader(
          [server] {
            server->loader_.Poll();
            return absl::OkStatus();
          },
          [&](const absl::Status&) { polled.set_value(); });
      polled.get_future().wait();
    });
  }
  // After large messages, glibc would keep hundreds of free megabytes resident.
  server->trimmer_ = Repeat(absl::Seconds(5), [server] {
    if (server->backend_.admission.load().requests == 0) malloc_trim(0);
  });
  return owned;
}

Server::~Server() {
  stopping_.request_stop();
  if (grpc_port_ == nullptr) return;
  Drain();
  grpc_port_->Close([this] {
    const int64_t left = backend_.admission.Close(absl::Seconds(options_.drain_seconds));
    if (left > 0) spdlog::warn("cancelling {} requests that did not finish in time", left);
  });
}

void Server::Drain() {
  backend_.repository.Drain();
  PublishReadiness();
}

absl::Status Server::OpenPorts() {
  const std::string& host = options_.host;
  RAGTIME_ASSIGN_OR_RETURN(
      http_port_,
      Within("--http-port", HttpPort::Open(host, options_.http_port, ProbeRoutes(backend_))));
  RAGTIME_ASSIGN_OR_RETURN(
      metrics_port_, Within("--metrics-port",
                            HttpPort::Open(host, options_.metrics_port, MetricsRoutes(backend_))));
  std::string probes;
  if (options_.probe_port) {
    RAGTIME_ASSIGN_OR_RETURN(
        probe_port_, Within("--probe-port",
                            GrpcPort::Open(options_, *options_.probe_port,
                                           grpc::InsecureServerCredentials(), {}, unimplemented_)));
    probes = ", probes on " + Address(host, probe_port_->port());
  }
  // A load that a client asks for at once must not see the port before it is in place.
  const absl::MutexLock lock(&readiness_mutex_);
  RAGTIME_ASSIGN_OR_RETURN(
      grpc_port_,
      Within("--grpc-port",
             GrpcPort::Open(options_, options_.grpc_port, backend_.guard.credentials(),
                            {ragtime_service_.get(), open_inference_service_.get()}, compute_)));
  spdlog::info("listening: gRPC on {}, HTTP on {}, metrics on {}{}",
               Address(host, grpc_port_->port()), Address(host, http_port_->port()),
               Address(host, metrics_port_->port()), probes);
  if (!options_.security.token.empty() && options_.security.tls_cert.empty()) {
    spdlog::warn("without --tls-cert, the token crosses the network in the clear");
  }
  return absl::OkStatus();
}

void Server::Control(Change change, const std::string& name,
                     const std::function<void(const absl::Status&)>& done) {
  constexpr int64_t kMaxWaiting = 1024;
  if (!options_.allow_load) {
    return done(absl::PermissionDeniedError("loading and unloading need the flag --allow-load"));
  }
  if (loading_.waiting() >= kMaxWaiting)
    return done(Exhausted("{} loads are waiting", kMaxWaiting));
  WithLoader(
      [=, this] { return change == Change::kLoad ? loader_.Load(name) : loader_.Unload(name); },
      done);
}

void Server::WithLoader(std::function<absl::Status()> task,
                        std::function<void(const absl::Status&)> done) {
  loading_.Add([this, task = std::move(task), done = std::move(done)] {
    const absl::Status status =
        stopping_.stop_requested() ? absl::UnavailableError("the server is stopping") : task();
    PublishReadiness();
    if (done) done(status);
  });
}

void Server::PublishReadiness() {
  const absl::MutexLock lock(&readiness_mutex_);
  const bool ready = backend_.repository.ready();
  if (std::exchange(was_ready_, ready) == ready) return;
  grpc_port_->SetReady(ready);
  if (probe_port_ != nullptr) probe_port_->SetReady(ready);
  spdlog::info(ready ? "ready" : "no longer ready");
}

}  // namespace ragtime
