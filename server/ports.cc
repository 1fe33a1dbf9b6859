#include "server/ports.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>

#include "absl/time/clock.h"
#include "base/status.h"
#include "server/http/session.h"
#include "server/net/address.h"
#include "server/rest/routes.h"
#include "server/rpc/services.h"

namespace ragtime {
namespace {

absl::StatusOr<std::unique_ptr<Listener>> ServeHttp(Listener::Options port, ServerState& state,
                                                    const HttpRoutes& routes, HttpGuard guard) {
  port.thread_name = "ragtime-http";
  port.protocol = "http/1.1";
  port.max_connections = std::min<int64_t>(port.max_connections, 1024 * int64_t{port.threads});
  const int64_t max_working = std::max<int64_t>(port.max_connections / port.threads * 7 / 8, 1);
  return Listener::Open(std::move(port), HttpSessions(std::make_shared<const HttpService>(
                                             state, routes, std::move(guard), max_working)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Ports>> Ports::Open(const Options& options, ServerState& state,
                                                   Health& health, const ModelControl& control,
                                                   std::function<void(bool)> on_accepting) {
  std::unique_ptr<Ports> ports(new Ports(options, state));
  RAGTIME_RETURN_IF_ERROR(ports->OpenHttp(control));
  RAGTIME_RETURN_IF_ERROR(ports->OpenGrpc(health, control, std::move(on_accepting)));
  ports->Log();
  return ports;
}

// The shares of all ports leave some descriptors for the models' files.
Listener::Options Ports::OptionsFor(int port, bool has_tls, int64_t bytes, int share) const {
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const int64_t bytes_per_connection = (has_tls ? 96 : 48) << 10;
  const int64_t most =
      std::min(static_cast<int64_t>(descriptors.rlim_cur / share), bytes / bytes_per_connection);
  Listener::Options result = {
      .host = options_.host, .port = port, .max_connections = std::max<int64_t>(most, 4)};
  if (has_tls) result.tls = [this] { return state_.authenticator->tls(); };
  if (options_.max_connection_seconds > 0) {
    result.max_connection_age = absl::Seconds(options_.max_connection_seconds);
  }
  return result;
}

absl::Status Ports::OpenHttp(const ModelControl& control) {
  const HttpRoutes routes = AllRoutes(state_, control);
  const int threads = 1 + options_.threads / 8;
  HttpGuard guard = {.is_loopback = IsLoopback(options_.host),
                     .page_origins = options_.page_origins};
  // Of sixteen parts, the metrics get one, and the port that infers gets the most.
  const int64_t part = state_.shares.http_connections / 16;
  if (options_.https_port) {
    Listener::Options port = OptionsFor(*options_.https_port, /*has_tls=*/true, 14 * part, 8);
    port.threads = threads;
    guard.is_https = true;
    RAGTIME_ASSIGN_OR_RETURN(https_,
                             Within("--https-port", ServeHttp(port, state_, routes, guard)));
    guard.is_https = false;
    guard.https_port = https_->port();
  }
  Listener::Options port =
      OptionsFor(options_.http_port, /*has_tls=*/false, (https_ ? 1 : 15) * part, 8);
  if (https_ == nullptr) port.threads = threads;
  RAGTIME_ASSIGN_OR_RETURN(http_, Within("--http-port", ServeHttp(port, state_, routes, guard)));
  port = OptionsFor(options_.metrics_port, /*has_tls=*/false, part, 16);
  RAGTIME_ASSIGN_OR_RETURN(
      metrics_, Within("--metrics-port", ServeHttp(port, state_, MetricsRoutes(state_), guard)));
  return absl::OkStatus();
}

absl::Status Ports::OpenGrpc(Health& health, const ModelControl& control,
                             std::function<void(bool)> on_accepting) {
  if (options_.probe_port) {
    Listener::Options port = OptionsFor(*options_.probe_port, /*has_tls=*/false, 3 << 20, 16);
    port.max_connection_age = absl::InfiniteDuration();
    RAGTIME_ASSIGN_OR_RETURN(
        probes_,
        Within("--probe-port", Listener::Open(port, GrpcSessions(ProbeService(state_, health)))));
  }
  Listener::Options port = OptionsFor(options_.grpc_port, state_.authenticator->has_tls(),
                                      state_.shares.grpc_connections, 2);
  port.threads = 1 + options_.threads / 4;
  port.on_accepting = std::move(on_accepting);
  RAGTIME_ASSIGN_OR_RETURN(
      grpc_, Within("--grpc-port",
                    Listener::Open(port, GrpcSessions(FullService(state_, health, control)))));
  return absl::OkStatus();
}

void Ports::Log() const {
  const auto address = [&](const Listener& port) { return Address(options_.host, port.port()); };
  spdlog::info("listening: gRPC on {}, HTTP on {}, metrics on {}{}{}", address(*grpc_),
               address(*http_), address(*metrics_),
               probes_ ? ", probes on " + address(*probes_) : "",
               https_ ? ", HTTPS on " + address(*https_) : "");
  const Authenticator& authenticator = *state_.authenticator;
  if (authenticator.needs_token() && !authenticator.has_tls()) {
    spdlog::warn("without --tls-cert, the token crosses the network in the clear");
  }
  if (!authenticator.needs_token() && !authenticator.needs_certificate() &&
      !IsLoopback(options_.host)) {
    const Listener* web = authenticator.has_tls() ? https_.get() : http_.get();
    spdlog::warn(
        "the server is open: anyone who can reach {}{} may call{} its models. --token-file or "
        "--tls-client-ca closes it",
        address(*grpc_), web != nullptr ? " or " + address(*web) : "",
        options_.allow_load ? ", load and unload" : "");
  }
}

void Ports::Drain(absl::Duration timeout) {
  const absl::Time end = absl::Now() + timeout;
  state_.is_stopping = true;
  grpc_->Drain(timeout);
  while (state_.admission.requests() > 0 && absl::Now() < end)
    absl::SleepFor(absl::Milliseconds(5));
  // The ends of the last replies may still be on their way.
  for (Listener* port : {http_.get(), https_.get()}) {
    if (port != nullptr) port->Drain(std::min(end - absl::Now(), absl::Seconds(2)));
  }
}

}  // namespace ragtime
