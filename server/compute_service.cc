#include "server/compute_service.h"

#include <grpcpp/impl/codegen/proto_utils.h>

#include "server/model_infer.h"
#include "server/predict.h"
#include "server/wire.h"

namespace ragtime {

// admit -> read -> decode -> submit, on gRPC's threads; then encode -> write, on the worker that
// ran the last item. It deletes itself.
template <typename Codec>
class ComputeService::Call : public grpc::ServerGenericBidiReactor {
 public:
  static Call* Start(ComputeService& service) {
    auto* call = new Call(service);
    const absl::Status refusal =
        service.admission_.Enter(call->ticket_, [call] { call->StartRead(&call->buffer_); });
    call->admitted_ = refusal.ok();
    if (!refusal.ok()) call->Answer(refusal);
    return call;
  }

  void OnReadDone(bool ok) override {
    absl::Status status =
        service_.admission_.Received(ticket_, ok ? static_cast<int64_t>(buffer_.Length()) : 0);
    if (status.ok()) status = ok ? Submit() : absl::CancelledError("the call had no message");
    if (!status.ok()) Answer(status);
  }

  // gRPC also calls this when the deadline passes.
  void OnCancel() override {
    const absl::MutexLock lock(&mutex_);
    cancelled_ = true;
    if (job_ != nullptr) service_.scheduler_.Cancel(*job_, absl::CancelledError());
  }

  void OnDone() override {
    if (admitted_) service_.admission_.Leave(ticket_);
    delete this;
  }

 private:
  using Message = typename Codec::Message;
  using Reply = typename Codec::Reply;

  explicit Call(ComputeService& service) : service_(service) {}

  absl::Status Submit() {
    Message message;
    if (!grpc::SerializationTraits<Message>::Deserialize(&buffer_, &message).ok()) {
      return Invalid("the message is not a valid {}", message.GetTypeName());
    }
    RAGTIME_ASSIGN_OR_RETURN(served_, Codec::Find(service_.repository_, message));
    RAGTIME_RETURN_IF_ERROR(served_.model.status());
    RAGTIME_ASSIGN_OR_RETURN(Request request, codec_.Decode(served_, message));

    const absl::MutexLock lock(&mutex_);
    if (cancelled_) return absl::CancelledError();
    job_ = service_.scheduler_.Submit(std::move(request), [this](absl::StatusOr<Results> results) {
      Answer(results.ok() ? Encode(*std::move(results)) : results.status());
    });
    return absl::OkStatus();
  }

  absl::Status Encode(Results results) {
    RAGTIME_ASSIGN_OR_RETURN(const Reply reply, codec_.Encode(served_, std::move(results)));
    bool owned = false;
    const grpc::Status status =
        grpc::SerializationTraits<Reply>::Serialize(reply, &buffer_, &owned);
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  // Called once. The call may be gone when it returns.
  void Answer(const absl::Status& status) {
    service_.metrics_.CountRequest(served_.name, served_.version, status.code());
    if (status.ok()) {
      StartWriteAndFinish(&buffer_, grpc::WriteOptions(), grpc::Status::OK);
    } else {
      Finish(ToGrpc(Within(served_.name, status)));
    }
  }

  ComputeService& service_;
  Admission::Ticket ticket_;
  bool admitted_ = false;
  grpc::ByteBuffer buffer_;  // The message, and then the reply.
  Served served_;
  Codec codec_;

  absl::Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::shared_ptr<Job> job_ ABSL_GUARDED_BY(mutex_);
};

grpc::ServerGenericBidiReactor* ComputeService::CreateReactor(
    grpc::GenericCallbackServerContext* context) {
  if (context->method() == "/ragtime.v1.Inference/Predict") return Call<PredictCodec>::Start(*this);
  if (context->method() == "/inference.GRPCInferenceService/ModelInfer") {
    return Call<ModelInferCodec>::Start(*this);
  }
  return CallbackGenericService::CreateReactor(context);  // UNIMPLEMENTED
}

}  // namespace ragtime
