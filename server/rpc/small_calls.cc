#include "server/rpc/small_calls.h"

#include "base/status.h"
#include "server/core/parsing.h"

namespace ragtime {
namespace {

using google::protobuf::Message;

constexpr int64_t kMaxBytes = 64 << 10;

class UnaryCall : public SmallCall {
 public:
  using Serve = std::function<void(const Message&, const Respond&)>;

  UnaryCall(GrpcCall& call, const Message& request_type, const Serve& serve)
      : SmallCall(call, request_type), serve_(serve) {}

  bool IsWorking() const override { return has_request_; }

 private:
  void OnRequest(const Message& request) override {
    serve_(request, [this, remote = call_.remote()](absl::StatusOr<std::string> reply) {
      remote.Post([this, reply = std::move(reply)]() mutable {
        if (!reply.ok()) return call_.Finish(reply.status());
        Write(*std::move(reply));
        call_.Finish(absl::OkStatus());
      });
    });
  }

  const Serve& serve_;
};

}  // namespace

void SmallCall::OnAnnounce(int64_t bytes) {
  if (has_request_) return;  // A unary call's further messages are ignored.
  const absl::Status status = CheckMessageSize(bytes, kMaxBytes);
  if (!status.ok()) return call_.Finish(Within("for a call that runs no model", status));
  call_.Hold(bytes);
  call_.Read();
}

void SmallCall::OnMessage(WireMessage message, bool is_compressed) {
  const absl::Status status = TakeMessage(std::move(message), is_compressed);
  if (!status.ok()) call_.Finish(status);
}

absl::Status SmallCall::TakeMessage(WireMessage message, bool is_compressed) {
  if (is_compressed) {
    RAGTIME_ASSIGN_OR_RETURN(const int64_t size, InflatedSize(message.fields(), kMaxBytes));
    message = Inflate(message.fields(), size, request_type_.GetDescriptor());
  }
  const std::unique_ptr<Message> request(request_type_.New());
  RAGTIME_RETURN_IF_ERROR(Parse(std::move(message), *request));
  has_request_ = true;
  OnRequest(*request);
  return absl::OkStatus();
}

void SmallCall::OnEnd() {
  if (!has_request_) call_.Finish(absl::CancelledError("the call had no message"));
}

void SmallCall::Write(std::string bytes) {
  call_.Hold(std::ssize(bytes));
  call_.Write(Reply(std::move(bytes)));
}

MakeHandler UnaryOfType(const Message& request_type, UnaryCall::Serve serve) {
  return [&request_type, serve = std::move(serve)](GrpcCall& call) {
    return std::make_unique<UnaryCall>(call, request_type, serve);
  };
}

}  // namespace ragtime
