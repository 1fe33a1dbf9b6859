#include "server/metadata_services.h"

#include "engine/model/items.h"
#include "inference/service.grpc.pb.h"
#include "ragtime/v1/inference.grpc.pb.h"
#include "server/wire.h"

namespace ragtime {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using Oip = inference::GRPCInferenceService;

Reactor* Finish(Context* context, const absl::Status& status = absl::OkStatus()) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

absl::StatusOr<Served> FindLoaded(const Repository& repository, const std::string& name,
                                  const std::string& version) {
  RAGTIME_ASSIGN_OR_RETURN(Served served, repository.Find(name, version));
  RAGTIME_RETURN_IF_ERROR(Within(served.name, served.model.status()));
  return served;
}

v1::Port& EncodePort(const Port& port, v1::Port& message) {
  message.set_name(port.name);
  message.set_datatype(std::string(DTypeName(port.dtype)));
  const Shape shape = port.SequenceShape();
  if (port.has_rank) message.mutable_shape()->mutable_sizes()->Add(shape.begin(), shape.end());
  message.set_sequence_axis(port.SequenceAxisWithinSequence().value_or(-1) + 1);
  return message;
}

void EncodePort(const Port& port, inference::ModelMetadataResponse::TensorMetadata& message) {
  message.set_name(port.name);
  message.set_datatype(std::string(DTypeName(port.dtype)));
  message.mutable_shape()->Add(port.shape.begin(), port.shape.end());
  if (!port.has_rank) message.add_shape(Port::kDynamic);  // The protocol cannot say "any rank".
}

class DescribeService : public v1::Inference::WithGenericMethod_Predict<
                            v1::Inference::WithCallbackMethod_Describe<v1::Inference::Service>> {
 public:
  explicit DescribeService(const Repository& repository) : repository_(repository) {}

  Reactor* Describe(Context* context, const v1::DescribeRequest* request,
                    v1::DescribeResponse* reply) override {
    const absl::StatusOr<Served> served =
        FindLoaded(repository_, request->model(), request->version());
    if (!served.ok()) return Finish(context, served.status());
    const Signature& signature = (*served->model)->signature();
    reply->set_model(served->name);
    reply->set_version(served->version);
    for (const Port& port : signature.inputs) {
      EncodePort(port, *reply->add_inputs()).set_optional(CanFillIn(port));
    }
    for (const Port& port : signature.outputs) EncodePort(port, *reply->add_outputs());
    reply->set_max_length(signature.max_length.value_or(0));
    return Finish(context);
  }

 private:
  const Repository& repository_;
};

using OipBase = Oip::WithGenericMethod_ModelInfer<
    Oip::WithCallbackMethod_ServerLive<Oip::WithCallbackMethod_ServerReady<
        Oip::WithCallbackMethod_ModelReady<Oip::WithCallbackMethod_ServerMetadata<
            Oip::WithCallbackMethod_ModelMetadata<Oip::Service>>>>>>;

class OpenInferenceService : public OipBase {
 public:
  explicit OpenInferenceService(const Repository& repository) : repository_(repository) {}

  Reactor* ServerLive(Context* context, const inference::ServerLiveRequest* /*request*/,
                      inference::ServerLiveResponse* reply) override {
    reply->set_live(true);
    return Finish(context);
  }

  Reactor* ServerReady(Context* context, const inference::ServerReadyRequest* /*request*/,
                       inference::ServerReadyResponse* reply) override {
    reply->set_ready(repository_.ready());
    return Finish(context);
  }

  Reactor* ModelReady(Context* context, const inference::ModelReadyRequest* request,
                      inference::ModelReadyResponse* reply) override {
    reply->set_ready(FindLoaded(repository_, request->name(), request->version()).ok());
    return Finish(context);
  }

  Reactor* ServerMetadata(Context* context, const inference::ServerMetadataRequest* /*request*/,
                          inference::ServerMetadataResponse* reply) override {
    reply->set_name("ragtime");
    reply->set_version(RAGTIME_VERSION);
    return Finish(context);
  }

  Reactor* ModelMetadata(Context* context, const inference::ModelMetadataRequest* request,
                         inference::ModelMetadataResponse* reply) override {
    const absl::StatusOr<Served> served =
        FindLoaded(repository_, request->name(), request->version());
    if (!served.ok()) return Finish(context, served.status());
    const Signature& signature = (*served->model)->signature();
    reply->set_name(served->name);
    reply->add_versions(served->version);
    reply->set_platform("onnx_onnxv1");
    for (const Port& port : signature.inputs) EncodePort(port, *reply->add_inputs());
    for (const Port& port : signature.outputs) EncodePort(port, *reply->add_outputs());
    return Finish(context);
  }

 private:
  const Repository& repository_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeDescribeService(const Repository& repository) {
  return std::make_unique<DescribeService>(repository);
}

std::unique_ptr<grpc::Service> MakeOpenInferenceService(const Repository& repository) {
  return std::make_unique<OpenInferenceService>(repository);
}

}  // namespace ragtime
