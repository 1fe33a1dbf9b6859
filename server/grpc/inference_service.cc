#include "server/grpc/inference_service.h"

#include "base/status.h"
#include "server/api/model_infer.h"
#include "server/api/predict.h"
#include "server/core/inference_call.h"
#include "server/grpc/status.h"
#include "server/grpc/stream.h"

namespace ragtime {
namespace {

// admit -> read -> exchange -> write. It deletes itself.
class UnaryCall : public grpc::ServerGenericBidiReactor {
 public:
  UnaryCall(ServerState& state, const grpc::CallbackServerContext& context,
            std::unique_ptr<Codec> codec)
      : context_(context),
        ticket_(state.admission),
        exchange_(std::make_shared<InferenceCall>(state, ticket_, std::move(codec),
                                                  std::bind_front(&UnaryCall::Answer, this))) {
    const auto read = [this, exchange = exchange_](const absl::Status& admitted) {
      admitted.ok() ? StartRead(&buffer_) : exchange->Refuse(admitted);
    };
    const absl::Status authorised = state.authenticator.Check(context);
    authorised.ok() ? ticket_.AwaitTurn(read) : read(authorised);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return exchange_->Refuse(absl::CancelledError("the call had no message"));
    grpc::ByteBuffer message;
    message.Swap(&buffer_);
    exchange_->Start(message);
  }

  // gRPC also calls this when the deadline passes.
  void OnCancel() override { exchange_->Cancel(WhyCancelled(context_)); }
  void OnDone() override { delete this; }

 private:
  void Answer(const absl::Status& status, const grpc::ByteBuffer& reply) {
    if (!status.ok()) return Finish(ToGrpc(status));
    buffer_ = reply;
    StartWriteAndFinish(&buffer_, grpc::WriteOptions(), grpc::Status::OK);
  }

  const grpc::CallbackServerContext& context_;
  Admission::Ticket ticket_;
  const std::shared_ptr<InferenceCall> exchange_;
  grpc::ByteBuffer buffer_;  // The message, and then the reply.
};

}  // namespace

grpc::ServerGenericBidiReactor* InferenceService::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  const std::string& method = context->method();
  if (method == "/ragtime.v1.Inference/Predict") {
    return new UnaryCall(state_, *context, std::make_unique<PredictCodec>());
  }
  if (method == "/inference.GRPCInferenceService/ModelInfer") {
    return new UnaryCall(state_, *context, std::make_unique<ModelInferCodec>());
  }
  if (method == "/inference.GRPCInferenceService/ModelStreamInfer") {
    return StartStream(state_, *context, streams_);
  }
  return CallbackGenericService::CreateReactor(context);  // UNIMPLEMENTED
}

}  // namespace ragtime
