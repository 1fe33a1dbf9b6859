#include "server/grpc/services.h"

#include "base/status.h"
#include "inference/service.grpc.pb.h"
#include "ragtime/v1/inference.grpc.pb.h"
#include "server/api/metadata.h"
#include "server/grpc/status.h"

namespace ragtime {
namespace {

namespace oip = inference;
using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using Own = v1::Inference;
using Oip = inference::GRPCInferenceService;

// gRPC chooses how each method is served by wrapping the service in a template.
template <typename Base, template <typename> typename... Wrappers>
struct Wrapped {
  using Type = Base;
};
template <typename Base, template <typename> typename First, template <typename> typename... Rest>
struct Wrapped<Base, First, Rest...> : Wrapped<First<Base>, Rest...> {};

Reactor* Finish(Context* context, const absl::Status& status = absl::OkStatus()) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

// Checks the call's token, and then has `handler` fill the reply.
Reactor* AnswerWith(auto handler, ServerState& state, Context* context, const auto* request,
                    auto* reply) {
  const absl::Status authorised = state.authenticator.Check(*context);
  return Finish(context, authorised.ok() ? handler(state, *request, *reply) : authorised);
}

class RagtimeService
    : public Wrapped<Own::Service, Own::WithGenericMethod_Predict, Own::WithCallbackMethod_Describe,
                     Own::WithCallbackMethod_ListModels>::Type {
 public:
  explicit RagtimeService(ServerState& state) : state_(state) {}

  Reactor* Describe(Context* context, const v1::DescribeRequest* request,
                    v1::DescribeResponse* reply) override {
    return AnswerWith(metadata::Describe, state_, context, request, reply);
  }
  Reactor* ListModels(Context* context, const v1::ListModelsRequest* request,
                      v1::ListModelsResponse* reply) override {
    return AnswerWith(metadata::ListModels, state_, context, request, reply);
  }

 private:
  ServerState& state_;
};

using OipBase =
    Wrapped<Oip::Service, Oip::WithGenericMethod_ModelInfer,
            Oip::WithGenericMethod_ModelStreamInfer, Oip::WithCallbackMethod_ServerLive,
            Oip::WithCallbackMethod_ServerReady, Oip::WithCallbackMethod_ModelReady,
            Oip::WithCallbackMethod_ServerMetadata, Oip::WithCallbackMethod_ModelMetadata,
            Oip::WithCallbackMethod_ModelConfig, Oip::WithCallbackMethod_ModelStatistics,
            Oip::WithCallbackMethod_RepositoryIndex, Oip::WithCallbackMethod_RepositoryModelLoad,
            Oip::WithCallbackMethod_RepositoryModelUnload>::Type;

class OpenInferenceService : public OipBase {
 public:
  OpenInferenceService(ServerState& state, ModelPaths model_paths, ModelControl control)
      : state_(state), model_paths_(std::move(model_paths)), control_(std::move(control)) {}

  // The three probes need no credentials.
  Reactor* ServerLive(Context* context, const oip::ServerLiveRequest* /*request*/,
                      oip::ServerLiveResponse* reply) override {
    reply->set_live(true);
    return Finish(context);
  }
  Reactor* ServerReady(Context* context, const oip::ServerReadyRequest* /*request*/,
                       oip::ServerReadyResponse* reply) override {
    reply->set_ready(state_.repository.ready());
    return Finish(context);
  }
  Reactor* ModelReady(Context* context, const oip::ModelReadyRequest* request,
                      oip::ModelReadyResponse* reply) override {
    reply->set_ready(state_.repository.Find(request->name(), request->version()).ok());
    return Finish(context);
  }

  Reactor* ServerMetadata(Context* context, const oip::ServerMetadataRequest* /*request*/,
                          oip::ServerMetadataResponse* reply) override {
    metadata::ServerMetadata(*reply);
    return Finish(context, state_.authenticator.Check(*context));
  }
  Reactor* ModelMetadata(Context* context, const oip::ModelMetadataRequest* request,
                         oip::ModelMetadataResponse* reply) override {
    return AnswerWith(metadata::ModelMetadata, state_, context, request, reply);
  }
  Reactor* ModelConfig(Context* context, const oip::ModelConfigRequest* request,
                       oip::ModelConfigResponse* reply) override {
    return AnswerWith(metadata::ModelConfig, state_, context, request, reply);
  }
  Reactor* ModelStatistics(Context* context, const oip::ModelStatisticsRequest* request,
                           oip::ModelStatisticsResponse* reply) override {
    return AnswerWith(metadata::ModelStatistics, state_, context, request, reply);
  }
  Reactor* RepositoryIndex(Context* context, const oip::RepositoryIndexRequest* request,
                           oip::RepositoryIndexResponse* reply) override {
    constexpr int64_t kMaxWaiting = 1024;
    if (const absl::Status status = state_.authenticator.Check(*context); !status.ok()) {
      return Finish(context, status);
    }
    if (indexer_.waiting() >= kMaxWaiting) {
      return Finish(context, Exhausted("{} calls are waiting for the index", kMaxWaiting));
    }
    Reactor* reactor = context->DefaultReactor();
    indexer_.Add([this, request, reply, reactor] {
      metadata::RepositoryIndex(state_.repository, model_paths_.Names(), *request, *reply);
      reactor->Finish(grpc::Status::OK);
    });
    return reactor;
  }

  Reactor* RepositoryModelLoad(Context* context, const oip::RepositoryModelLoadRequest* request,
                               oip::RepositoryModelLoadResponse* /*reply*/) override {
    if (request->parameters().empty()) {
      return Control(context, Change::kLoad, request->model_name());
    }
    return Finish(
        context,
        Invalid(
            "a load takes no configuration or files: models come only from the server's folders"));
  }
  Reactor* RepositoryModelUnload(Context* context, const oip::RepositoryModelUnloadRequest* request,
                                 oip::RepositoryModelUnloadResponse* /*reply*/) override {
    return Control(context, Change::kUnload, request->model_name());
  }

 private:
  Reactor* Control(Context* context, Change change, const std::string& name) {
    if (const absl::Status status = state_.authenticator.Check(*context); !status.ok()) {
      return Finish(context, status);
    }
    Reactor* reactor = context->DefaultReactor();
    control_(change, name,
             [reactor](const absl::Status& status) { reactor->Finish(ToGrpc(status)); });
    return reactor;
  }

  ServerState& state_;
  const ModelPaths model_paths_;
  const ModelControl control_;
  TaskQueue indexer_{1};  // The disk may be slow, and gRPC's threads must stay free for probes.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRagtimeService(ServerState& state) {
  return std::make_unique<RagtimeService>(state);
}

std::unique_ptr<grpc::Service> MakeOpenInferenceService(ServerState& state, ModelPaths model_paths,
                                                        ModelControl control) {
  return std::make_unique<OpenInferenceService>(state, std::move(model_paths), std::move(control));
}

}  // namespace ragtime
