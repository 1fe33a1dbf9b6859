#include "server/rpc/health.h"

#include <optional>

#include "base/status.h"
#include "grpc/health/v1/health.pb.h"

namespace ragtime {
namespace {

using HealthRequest = grpc::health::v1::HealthCheckRequest;
using HealthResponse = grpc::health::v1::HealthCheckResponse;

HealthResponse::ServingStatus StatusOf(std::optional<bool> is_serving) {
  if (!is_serving) return HealthResponse::SERVICE_UNKNOWN;
  return *is_serving ? HealthResponse::SERVING : HealthResponse::NOT_SERVING;
}

}  // namespace

// Sends the status, and then each change of it. A slow reader gets only the latest.
class Health::Watcher : public SmallCall {
 public:
  Watcher(Health& health, GrpcCall& call)
      : SmallCall(call, HealthRequest::default_instance()), health_(health) {
    const absl::MutexLock lock(&health_.mutex_);
    health_.watchers_[this] = call.remote();
  }
  ~Watcher() override {
    const absl::MutexLock lock(&health_.mutex_);
    health_.watchers_.erase(this);
  }

  void OnWritten() override {
    is_writing_ = false;
    Update();
  }
  void OnStop() override { call_.Finish(absl::UnavailableError("the server is stopping")); }

  void Update() {
    if (!has_request_ || is_writing_) return;
    HealthResponse response;
    response.set_status(StatusOf(health_.IsServing(service_)));
    if (std::exchange(sent_, response.status()) == response.status()) return;
    is_writing_ = true;
    Write(response.SerializeAsString());
  }

 private:
  void OnRequest(const google::protobuf::Message& request) override {
    service_ = static_cast<const HealthRequest&>(request).service().substr(0, 100);
    Update();
  }

  Health& health_;
  std::string service_;
  std::optional<HealthResponse::ServingStatus> sent_;
  bool is_writing_ = false;
};

void Health::SetReady(bool ready) {
  const absl::MutexLock lock(&mutex_);
  is_ready_ = ready;
  has_been_ready_ |= ready;
  for (const auto& entry : watchers_)
    entry.second.Post([watcher = entry.first] { watcher->Update(); });
}

std::optional<bool> Health::IsServing(std::string_view service) const {
  const absl::MutexLock lock(&mutex_);
  if (service == "liveness") return true;
  if (service == "startup") return has_been_ready_;
  for (const char* name :
       {"", "readiness", "ragtime.v1.Inference", "inference.GRPCInferenceService"}) {
    if (service == name) return is_ready_;
  }
  return std::nullopt;
}

MakeHandler Health::Check() {
  return Unary<HealthRequest, HealthResponse>([this](const HealthRequest& request,
                                                     HealthResponse& response) {
    response.set_status(StatusOf(IsServing(request.service())));
    if (response.status() != HealthResponse::SERVICE_UNKNOWN) return absl::OkStatus();
    return Error(absl::StatusCode::kNotFound, "there is no service {}", Quoted(request.service()));
  });
}

MakeHandler Health::Watch() {
  return [this](GrpcCall& call) { return std::make_unique<Watcher>(*this, call); };
}

}  // namespace ragtime
