#include "client/client.h"

#include <grpcpp/create_channel.h>

#include <thread>

#include "proto/limits.h"
#include "ragtime/v1/inference.grpc.pb.h"

namespace ragtime::client {
namespace {

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

absl::StatusOr<Prediction> Outcome(const grpc::Status& status, v1::PredictResponse reply) {
  if (!status.ok()) return FromGrpc(status);
  return Prediction(std::move(reply));
}

}  // namespace

// Replies arrive through a queue of our own. gRPC 1.51's callback API would hold some of them back
// for 100 ms whenever it had been idle.
struct Client::Connection {
  struct Call {
    Callback done;
    grpc::ClientContext context;
    v1::PredictResponse reply;
    grpc::Status status;
  };

  Connection(const std::shared_ptr<grpc::Channel>& channel, std::chrono::milliseconds timeout)
      : stub(channel), timeout(timeout) {}
  ~Connection() { replies.Shutdown(); }

  void SetDeadline(grpc::ClientContext& context) const {
    if (timeout.count() > 0) context.set_deadline(std::chrono::system_clock::now() + timeout);
  }

  void DeliverReplies() {
    bool ok = false;
    for (void* tag = nullptr; replies.Next(&tag, &ok);) {
      const std::unique_ptr<Call> call(static_cast<Call*>(tag));
      call->done(Outcome(call->status, std::move(call->reply)));
    }
  }

  v1::Inference::Stub stub;
  const std::chrono::milliseconds timeout;
  grpc::CompletionQueue replies;
  std::jthread deliverer{[this] { DeliverReplies(); }};
};

Client::Client(const std::string& address, std::chrono::milliseconds timeout) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxSendMessageSize(kMaxMessageBytes);
  arguments.SetMaxReceiveMessageSize(-1);  // The server keeps the limit, and explains a refusal.
  const auto channel =
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  connection_ = std::make_shared<Connection>(channel, timeout);
}

absl::StatusOr<Prediction> Client::Predict(const Request& request) const {
  if (!request.status().ok()) return request.status();
  grpc::ClientContext context;
  connection_->SetDeadline(context);
  v1::PredictResponse reply;
  const grpc::Status status = connection_->stub.Predict(&context, request.message(), &reply);
  return Outcome(status, std::move(reply));
}

void Client::Predict(const Request& request, Callback done) const {
  if (!request.status().ok()) return done(request.status());
  auto* call = new Connection::Call{std::move(done)};
  connection_->SetDeadline(call->context);
  connection_->stub.AsyncPredict(&call->context, request.message(), &connection_->replies)
      ->Finish(&call->reply, &call->status, call);
}

absl::StatusOr<v1::DescribeResponse> Client::Describe(const std::string& model,
                                                      const std::string& version) const {
  grpc::ClientContext context;
  connection_->SetDeadline(context);
  v1::DescribeRequest request;
  request.set_model(model);
  request.set_version(version);
  v1::DescribeResponse reply;
  const grpc::Status status = connection_->stub.Describe(&context, request, &reply);
  if (!status.ok()) return FromGrpc(status);
  return reply;
}

}  // namespace ragtime::client
