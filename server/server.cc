#include "server/server.h"

#include <malloc.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include "absl/synchronization/notification.h"
#include "base/status.h"
#include "server/http/routes.h"
#include "server/memory/budgets.h"
#include "server/net/address.h"

namespace ragtime {
namespace {

// Returns how many connections a port may have, within one `share` of the process's descriptors.
// The shares of all ports leave some descriptors for the models' files.
int64_t MaxConnections(int share, int64_t most) {
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  return std::max<int64_t>(std::min(static_cast<int64_t>(descriptors.rlim_cur / share), most), 1);
}

Target WithWeightsIn(MemoryPool& pool, Target target) {
  target.weight_budget = std::make_shared<LoadBudget>(pool);
  return target;
}

}  // namespace

Server::Server(const Options& options, const Target& target, Profiler& profiler,
               std::unique_ptr<Authenticator> authenticator)
    : options_(options),
      state_(options.limits, options.threads, std::move(authenticator)),
      loader_(options.model_paths, WithWeightsIn(state_.memory, target), state_.repository,
              &profiler) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, const Target& target,
                                                      Profiler& profiler,
                                                      OnFatalError on_fatal_error) {
  RAGTIME_ASSIGN_OR_RETURN(std::unique_ptr<Authenticator> authenticator,
                           Authenticator::Make(options.security));
  std::unique_ptr<Server> server(new Server(options, target, profiler, std::move(authenticator)));
  RAGTIME_RETURN_IF_ERROR(server->loader_.FindStartUpModels());
  RAGTIME_RETURN_IF_ERROR(server->OpenListeners());
  spdlog::info("computing on {}, with {} threads", target.ToString(), options.threads);
  spdlog::info("using at most {} MiB of memory, of which {} MiB is for weights and requests",
               options.limits.memory >> 20, server->state_.shares.pool >> 20);
  server->StartBackgroundWork(std::move(on_fatal_error));
  return server;
}

absl::Status Server::CheckStartUp(int loaded) const {
  if (!options_.exit_on_error) {
    if (loaded > 0 || options_.model_paths.may_change) return absl::OkStatus();
    return Invalid("no model loaded");
  }
  if (!*options_.exit_on_error || loaded == loader_.start_up_model_count()) return absl::OkStatus();
  return Invalid("not every model loaded, and --exit-on-error is true");
}

void Server::StartBackgroundWork(OnFatalError on_fatal_error) {
  loading_.Add([this, on_fatal_error = std::move(on_fatal_error)] {
    const int loaded = loader_.LoadStartUpModels(stopping_.get_token());
    if (stopping_.stop_requested()) return;
    if (const absl::Status status = CheckStartUp(loaded); !status.ok()) {
      on_fatal_error(status);
      return;
    }
    if (!options_.strict_readiness) state_.repository.StopAwaiting();
    PublishReadiness();
    if (!state_.repository.ready()) spdlog::info("serving, but not ready");
  });
  if (options_.poll_seconds > 0) {
    poller_ = Repeat(absl::Seconds(options_.poll_seconds), [this] { Poll(); });
  }
  // After large messages, glibc would keep hundreds of free megabytes resident.
  trimmer_ = Repeat(absl::Seconds(5), [this] {
    if (state_.admission.requests() == 0) malloc_trim(0);
  });
  if (options_.security != SecurityFiles()) {
    credential_reader_ = Repeat(absl::Seconds(1), [this] { state_.authenticator->Reread(); });
  }
}

Server::~Server() {
  stopping_.request_stop();
  if (grpc_listener_ == nullptr) return;
  Drain();
  grpc_listener_->Drain(absl::Seconds(options_.drain_seconds));
  if (const int64_t left = state_.admission.requests(); left > 0) {
    spdlog::warn("cancelling {} requests that did not finish in time", left);
  }
}

void Server::Drain() {
  state_.repository.Drain();
  PublishReadiness();
}

Listener::Options Server::GrpcPortOptions() {
  const int64_t bytes_per_connection = (options_.security.tls_cert.empty() ? 48 : 96) << 10;
  const double seconds = options_.max_connection_seconds;
  return {
      .host = options_.host,
      .port = options_.grpc_port,
      .threads = 1 + options_.threads / 4,
      .max_connections = MaxConnections(2, state_.shares.grpc_connections / bytes_per_connection),
      .max_connection_age = seconds > 0 ? absl::Seconds(seconds) : absl::InfiniteDuration(),
      .tls = [this] { return state_.authenticator->tls(); },
      .on_accepting =
          [this](bool is_accepting) {
            if (!is_accepting)
              spdlog::error(
                  "the gRPC port cannot accept connections: the process or the system is out of "
                  "descriptors");
            state_.is_accepting = is_accepting;
            PublishReadiness();
          }};
}

absl::Status Server::OpenListeners() {
  const std::string& host = options_.host;
  const int64_t http_connections = MaxConnections(
      8,
      std::min<int64_t>(state_.shares.http_connections / HttpListener::kBytesPerConnection, 1024));
  RAGTIME_ASSIGN_OR_RETURN(
      http_listener_,
      Within("--http-port",
             HttpListener::Open(host, options_.http_port, http_connections, ProbeRoutes(state_))));
  RAGTIME_ASSIGN_OR_RETURN(
      metrics_listener_,
      Within("--metrics-port", HttpListener::Open(host, options_.metrics_port, http_connections,
                                                  MetricsRoutes(state_))));
  std::string probes;
  if (options_.probe_port) {
    const Listener::Options port = {
        .host = host, .port = *options_.probe_port, .max_connections = MaxConnections(16, 64)};
    RAGTIME_ASSIGN_OR_RETURN(
        probe_listener_,
        Within("--probe-port", Listener::Open(port, GrpcSessions(ProbeService(state_, health_)))));
    probes = ", probes on " + Address(host, probe_listener_->port());
  }
  GrpcService service =
      FullService(state_, health_, options_.model_paths, std::bind_front(&Server::Control, this));
  RAGTIME_ASSIGN_OR_RETURN(
      grpc_listener_,
      Within("--grpc-port", Listener::Open(GrpcPortOptions(), GrpcSessions(std::move(service)))));

  spdlog::info("listening: gRPC on {}, HTTP on {}, metrics on {}{}",
               Address(host, grpc_listener_->port()), Address(host, http_listener_->port()),
               Address(host, metrics_listener_->port()), probes);
  if (!options_.security.token.empty() && options_.security.tls_cert.empty()) {
    spdlog::warn("without --tls-cert, the token crosses the network in the clear");
  }
  if (state_.authenticator->is_open() && !IsLoopback(host)) {
    spdlog::warn(
        "the server is open: anyone who can reach {} may call{} its models. --token-file or "
        "--tls-client-ca closes it",
        Address(host, grpc_listener_->port()), options_.allow_load ? ", load and unload" : "");
  }
  return absl::OkStatus();
}

void Server::Control(Change change, const std::string& name,
                     const std::function<void(const absl::Status&)>& done) {
  constexpr int64_t kMaxWaiting = 1024;
  if (!options_.allow_load) {
    done(absl::PermissionDeniedError(
        "loading and unloading need the flag --allow-load, or --model-control-mode=explicit"));
    return;
  }
  if (loading_.waiting() >= kMaxWaiting) {
    done(Exhausted("{} loads are waiting", kMaxWaiting));
    return;
  }
  loading_.Add([=, this] {
    if (stopping_.stop_requested()) {
      done(absl::UnavailableError("the server is stopping"));
      return;
    }
    const absl::Status status = change == Change::kLoad ? loader_.Load(name) : loader_.Unload(name);
    PublishReadiness();
    done(status);
  });
}

// This waits for the poll to finish, so that two polls are a whole interval apart however long a
// load takes.
void Server::Poll() {
  absl::Notification polled;
  loading_.Add([&] {
    if (!stopping_.stop_requested()) loader_.Poll();
    PublishReadiness();
    polled.Notify();
  });
  polled.WaitForNotification();
}

void Server::PublishReadiness() {
  const absl::MutexLock lock(&readiness_mutex_);
  const bool ready = state_.ready();
  if (ready == was_ready_) return;
  was_ready_ = ready;
  health_.SetReady(ready);
  spdlog::info(ready ? "ready" : "no longer ready");
}

}  // namespace ragtime
