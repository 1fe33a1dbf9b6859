#include "server/grpc/inference_service.h"

#include "base/status.h"
#include "server/api/model_infer.h"
#include "server/api/predict.h"
#include "server/core/inference_call.h"
#include "server/grpc/status.h"
#include "server/grpc/stream.h"

namespace ragtime {
namespace {

// One Predict or ModelInfer. It waits to be admitted, reads the message, has an InferenceCall
// answer it, and writes the reply. It deletes itself when gRPC is done with it.
class UnaryCall : public grpc::ServerGenericBidiReactor {
 public:
  UnaryCall(ServerState& state, const grpc::CallbackServerContext& context,
            std::unique_ptr<Codec> codec)
      : context_(context),
        ticket_(state.admission),
        call_(std::make_shared<InferenceCall>(state, ticket_, std::move(codec),
                                              std::bind_front(&UnaryCall::Answer, this))) {
    const auto read_or_refuse = [this, call = call_](const absl::Status& admitted) {
      if (admitted.ok()) {
        StartRead(&buffer_);
      } else {
        call->Refuse(admitted);
      }
    };
    const absl::Status authorised = state.authenticator.Check(context);
    if (authorised.ok()) {
      ticket_.AwaitTurn(read_or_refuse);
    } else {
      read_or_refuse(authorised);
    }
  }

  void OnReadDone(bool ok) override {
    if (!ok) {
      call_->Refuse(absl::CancelledError("the call had no message"));
      return;
    }
    grpc::ByteBuffer message;
    message.Swap(&buffer_);
    call_->Start(message);
  }

  // gRPC also calls this when the deadline passes.
  void OnCancel() override { call_->Cancel(WhyCancelled(context_)); }
  void OnDone() override { delete this; }

 private:
  void Answer(const absl::Status& status, const grpc::ByteBuffer& reply) {
    if (!status.ok()) {
      Finish(ToGrpc(status));
      return;
    }
    buffer_ = reply;
    StartWriteAndFinish(&buffer_, grpc::WriteOptions(), grpc::Status::OK);
  }

  const grpc::CallbackServerContext& context_;
  Admission::Ticket ticket_;
  const std::shared_ptr<InferenceCall> call_;
  grpc::ByteBuffer buffer_;  // It holds the message, and later the reply.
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
  return CallbackGenericService::CreateReactor(context);  // It answers UNIMPLEMENTED.
}

}  // namespace ragtime
