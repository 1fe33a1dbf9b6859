#include "server/rpc/services.h"

#include <set>

#include "base/status.h"
#include "server/api/generate.h"
#include "server/api/metadata.h"
#include "server/api/model_infer.h"
#include "server/api/predict.h"
#include "server/rpc/inference.h"
#include "server/rpc/reflection.h"
#include "server/rpc/small_calls.h"

namespace ragtime {
namespace {

namespace oip = inference;

enum class Access { kOpen, kNeedsToken };

struct Method {
  Access access;
  MakeHandler make_handler;
};
using Methods = std::map<std::string, Method>;  // By path.

// Makes a method of one of the functions in metadata.h.
template <typename Request, typename Response>
Method Metadata(ServerState& state, absl::Status (*fill)(ServerState&, const Request&, Response&)) {
  return {Access::kNeedsToken, Unary<Request, Response>(std::bind_front(fill, std::ref(state)))};
}

template <typename Codec>
Method Inference(ServerState& state) {
  return {Access::kNeedsToken, [&state](GrpcCall& call) {
            return ServeInference(state, call, std::make_unique<Codec>());
          }};
}

void AddProbes(const ServerState& state, Methods& methods) {
  methods["/inference.GRPCInferenceService/ServerLive"] = {
      Access::kOpen,
      Unary<oip::ServerLiveRequest, oip::ServerLiveResponse>([](const auto&, auto& response) {
        response.set_live(true);
        return absl::OkStatus();
      })};
  methods["/inference.GRPCInferenceService/ServerReady"] = {
      Access::kOpen,
      Unary<oip::ServerReadyRequest, oip::ServerReadyResponse>([&](const auto&, auto& response) {
        response.set_ready(state.ready());
        return absl::OkStatus();
      })};
  methods["/inference.GRPCInferenceService/ModelReady"] = {
      Access::kOpen, Unary<oip::ModelReadyRequest, oip::ModelReadyResponse>([&](const auto& request,
                                                                                auto& response) {
        response.set_ready(state.repository.Find(request.name(), request.version()).ok());
        return absl::OkStatus();
      })};
}

void AddMetadata(ServerState& state, Methods& methods) {
  methods["/ragtime.v1.Inference/Describe"] = Metadata(state, metadata::Describe);
  methods["/ragtime.v1.Inference/ListModels"] = Metadata(state, metadata::ListModels);
  const std::string service = "/inference.GRPCInferenceService/";
  methods[service + "ModelMetadata"] = Metadata(state, metadata::ModelMetadata);
  methods[service + "ModelConfig"] = Metadata(state, metadata::ModelConfig);
  methods[service + "ModelStatistics"] = Metadata(state, metadata::ModelStatistics);
  methods[service + "ServerMetadata"] = {
      Access::kNeedsToken, Unary<oip::ServerMetadataRequest, oip::ServerMetadataResponse>(
                               [](const auto&, auto& response) {
                                 metadata::ServerMetadata(response);
                                 return absl::OkStatus();
                               })};
}

void AddRepository(const ModelControl& control, Methods& methods) {
  using Change = ModelControl::Change;
  const auto index = [control](const oip::RepositoryIndexRequest& request, const Respond& respond) {
    control.index(request, [respond](const absl::StatusOr<oip::RepositoryIndexResponse>& index) {
      respond(index.ok() ? absl::StatusOr<std::string>(index->SerializeAsString())
                         : index.status());
    });
  };
  // The replies to a load and an unload have no fields.
  const auto change = [control](Change change, const std::string& name, const Respond& respond) {
    control.change(change, name, [respond](const absl::Status& status) {
      respond(status.ok() ? absl::StatusOr<std::string>("") : status);
    });
  };
  const auto load = [change](const oip::RepositoryModelLoadRequest& request,
                             const Respond& respond) {
    if (request.parameters().empty()) return change(Change::kLoad, request.model_name(), respond);
    respond(absl::InvalidArgumentError(ModelControl::kLoadTakesNoParameters));
  };
  const auto unload = [change](const oip::RepositoryModelUnloadRequest& request,
                               const Respond& respond) {
    change(Change::kUnload, request.model_name(), respond);
  };

  const std::string service = "/inference.GRPCInferenceService/";
  methods[service + "RepositoryIndex"] = {Access::kNeedsToken,
                                          SlowUnary<oip::RepositoryIndexRequest>(index)};
  methods[service + "RepositoryModelLoad"] = {Access::kNeedsToken,
                                              SlowUnary<oip::RepositoryModelLoadRequest>(load)};
  methods[service + "RepositoryModelUnload"] = {
      Access::kNeedsToken, SlowUnary<oip::RepositoryModelUnloadRequest>(unload)};
}

// Adds the methods that every port has.
GrpcService MakeService(ServerState& state, Health& health, Methods methods) {
  methods["/grpc.health.v1.Health/Check"] = {Access::kOpen, health.Check()};
  methods["/grpc.health.v1.Health/Watch"] = {Access::kOpen, health.Watch()};
  std::set<std::string> services;
  for (const auto& [path, method] : methods) services.insert(path.substr(1, path.rfind('/') - 1));
  // The two versions of reflection have the same messages.
  for (const std::string version : {"v1", "v1alpha"}) {
    methods["/grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo"] = {
        Access::kOpen, Reflection(services)};
  }

  auto route = [&state, methods = std::move(methods)](
                   GrpcCall& call) -> absl::StatusOr<std::unique_ptr<GrpcCall::Handler>> {
    const auto found = methods.find(call.headers().path);
    if (found == methods.end()) {
      return Unsupported("this port has no method {}", Quoted(call.headers().path));
    }
    if (found->second.access == Access::kNeedsToken) {
      const absl::Status status = state.authenticator->CheckToken(call.headers().authorization);
      if (!status.ok()) state.metrics.For("", "")->Add({.outcome = status.code()});
      RAGTIME_RETURN_IF_ERROR(status);
    }
    return found->second.make_handler(call);
  };
  return {.route = std::move(route),
          .gather_work = std::bind_front(&Scheduler::Gather, &state.scheduler),
          .is_contended = [&state] { return state.memory.IsContended(); },
          .call_budget = state.call_budget,
          .call_bytes = state.shares.grpc_calls};
}

}  // namespace

GrpcService ProbeService(ServerState& state, Health& health) {
  return MakeService(state, health, {});
}

GrpcService FullService(ServerState& state, Health& health, const ModelControl& control) {
  Methods methods;
  methods["/ragtime.v1.Inference/Predict"] = Inference<PredictCodec>(state);
  methods["/ragtime.v1.Inference/Generate"] = Inference<GenerateCodec>(state);
  methods["/inference.GRPCInferenceService/ModelInfer"] = Inference<ModelInferCodec>(state);
  methods["/inference.GRPCInferenceService/ModelStreamInfer"] = {
      Access::kNeedsToken, [&state](GrpcCall& call) { return ServeInferenceStream(state, call); }};
  AddProbes(state, methods);
  AddMetadata(state, methods);
  AddRepository(control, methods);
  return MakeService(state, health, std::move(methods));
}

}  // namespace ragtime
