#include "server/grpc/listener.h"

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_builder.h>

#include <future>

#include "base/status.h"
#include "inference/service.grpc.pb.h"
#include "server/task_queue.h"

namespace ragtime {
namespace {

// The threads behind gRPC 1.51's callback API sleep for 100 ms after each second without an event,
// and a request that arrives then has to wait. A call from within the process keeps them awake.
std::jthread StartHeartbeat(grpc::Server& server) {
  return Repeat(absl::Milliseconds(500), [channel = server.InProcessChannel({})] {
    grpc::ClientContext context;
    inference::ServerLiveResponse reply;
    inference::GRPCInferenceService::Stub(channel).ServerLive(&context, {}, &reply);
  });
}

}  // namespace

std::string Address(const std::string& host, int port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  return ipv6 ? fmt::format("[{}]:{}", host, port) : fmt::format("{}:{}", host, port);
}

absl::StatusOr<std::unique_ptr<GrpcListener>> GrpcListener::Open(
    const Options& options, int port, const std::shared_ptr<grpc::ServerCredentials>& credentials,
    const std::vector<grpc::Service*>& services, grpc::CallbackGenericService& fallback) {
  constexpr int kProbeBytes = 64 << 10;
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int bound = 0;
  builder.AddListeningPort(Address(options.host, port), credentials, &bound);
  // With SO_REUSEPORT, a second server on this port would silently take half of the traffic.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // With BDP probes, the flow-control window of a call that has not been admitted would grow from
  // 64 KiB to megabytes.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  // Without those probes, frames would stay at 16 KiB.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_FRAME_SIZE, 1 << 20);
  if (options.max_connection_seconds > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                               static_cast<int>(options.max_connection_seconds * 1000));
  }
  builder.SetMaxReceiveMessageSize(
      services.empty() ? kProbeBytes : static_cast<int>(options.limits.request_bytes));
  builder.RegisterCallbackGenericService(&fallback);
  for (grpc::Service* service : services) builder.RegisterService(service);

  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return Error(absl::StatusCode::kUnavailable, "cannot listen on port {} of {:?}: {}", port,
                 options.host,
                 options.security.tls_cert.empty()
                     ? "is it in use?"
                     : "is it in use, or are the TLS files not a matching set in PEM?");
  }
  server->GetHealthCheckService()->SetServingStatus("liveness", true);
  std::unique_ptr<GrpcListener> opened(new GrpcListener(std::move(server), bound));
  opened->SetReady(false);
  if (!services.empty()) opened->heartbeat_ = StartHeartbeat(*opened->server_);
  return opened;
}

GrpcListener::~GrpcListener() {
  heartbeat_ = {};
  server_->Shutdown(std::chrono::system_clock::now());
}

void GrpcListener::SetReady(bool ready) {
  for (const char* name :
       {"", "readiness", "ragtime.v1.Inference", "inference.GRPCInferenceService"}) {
    server_->GetHealthCheckService()->SetServingStatus(name, ready);
  }
}

void GrpcListener::Close(absl::FunctionRef<void()> drain) {
  // This is long enough for the last replies to leave. The wait needs a limit, since idle streams
  // and health watches never end.
  constexpr std::chrono::milliseconds kFlushTime{500};
  heartbeat_ = {};
  const std::future<void> closed = std::async(std::launch::async, [this] { server_->Shutdown(); });
  drain();
  if (closed.wait_for(kFlushTime) == std::future_status::timeout) {
    grpc_server_cancel_all_calls(server_->c_server());
  }
}

}  // namespace ragtime
