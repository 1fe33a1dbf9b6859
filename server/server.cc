#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include <chrono>

#include "base/status.h"
#include "proto/limits.h"
#include "server/heartbeat.h"
#include "server/metadata_services.h"

namespace ragtime {
namespace {

constexpr std::chrono::seconds kDrainTime{10};

std::string Address(const std::string& host, int port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

}  // namespace

Server::Server(const Options& options, const Repository& repository)
    : repository_(repository),
      scheduler_({.threads = options.threads}),
      compute_(repository, scheduler_, metrics_) {
  services_.push_back(MakeDescribeService(repository));
  services_.push_back(MakeOpenInferenceService(repository));
}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options,
                                                      const Repository& repository) {
  std::unique_ptr<Server> server(new Server(options, repository));
  RAGTIME_RETURN_IF_ERROR(server->OpenHttp(options));
  RAGTIME_ASSIGN_OR_RETURN(const int grpc_port, server->OpenGrpc(options));
  spdlog::info("listening: gRPC on {}, HTTP on {}, metrics on {}", Address(options.host, grpc_port),
               Address(options.host, server->probes_->port()),
               Address(options.host, server->metrics_port_->port()));
  return server;
}

Server::~Server() {
  heartbeat_ = {};
  if (grpc_ != nullptr) grpc_->Shutdown(std::chrono::system_clock::now() + kDrainTime);
}

void Server::UpdateHealth() {
  for (const char* service : {"", "ragtime.v1.Inference", "inference.GRPCInferenceService"}) {
    grpc_->GetHealthCheckService()->SetServingStatus(service, repository_.ready());
  }
}

absl::Status Server::OpenHttp(const Options& options) {
  using Reply = HttpPort::Reply;
  const auto live = [] { return Reply{200, R"({"live":true})"}; };
  const auto ready = [this] {
    return repository_.ready() ? Reply{200, R"({"ready":true})"} : Reply{400, R"({"ready":false})"};
  };
  const auto metrics = [this] { return Reply{200, metrics_.Text(), "text/plain; version=0.0.4"}; };
  RAGTIME_ASSIGN_OR_RETURN(
      probes_, Within("--http-port",
                      HttpPort::Open(options.host, options.http_port,
                                     {{"/v2/health/live", live}, {"/v2/health/ready", ready}})));
  RAGTIME_ASSIGN_OR_RETURN(
      metrics_port_, Within("--metrics-port", HttpPort::Open(options.host, options.metrics_port,
                                                             {{"/metrics", metrics}})));
  return absl::OkStatus();
}

absl::StatusOr<int> Server::OpenGrpc(const Options& options) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(Address(options.host, options.grpc_port),
                           grpc::InsecureServerCredentials(), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.RegisterCallbackGenericService(&compute_);
  for (const std::unique_ptr<grpc::Service>& service : services_)
    builder.RegisterService(service.get());
  grpc_ = builder.BuildAndStart();
  if (grpc_ == nullptr) {
    return Error(absl::StatusCode::kUnavailable,
                 "--grpc-port: cannot listen on port {} of {:?}; is it in use?", options.grpc_port,
                 options.host);
  }
  UpdateHealth();
  heartbeat_ = StartHeartbeat(*grpc_);
  return port;
}

}  // namespace ragtime
