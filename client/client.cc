#include "client/client.h"

#include <grpcpp/create_channel.h>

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

struct Client::Connection {
  void SetDeadline(grpc::ClientContext& context) const {
    if (timeout.count() > 0) context.set_deadline(std::chrono::system_clock::now() + timeout);
  }

  std::unique_ptr<v1::Inference::Stub> stub;
  std::chrono::milliseconds timeout;
};

Client::Client(const std::string& address, std::chrono::milliseconds timeout) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxSendMessageSize(kMaxMessageBytes);
  arguments.SetMaxReceiveMessageSize(-1);  // The server keeps the limit, and explains a refusal.
  const auto channel =
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  connection_ = std::make_shared<Connection>(Connection{v1::Inference::NewStub(channel), timeout});
}

absl::StatusOr<Prediction> Client::Predict(const Request& request) const {
  if (!request.status().ok()) return request.status();
  grpc::ClientContext context;
  connection_->SetDeadline(context);
  v1::PredictResponse reply;
  const grpc::Status status = connection_->stub->Predict(&context, request.message(), &reply);
  return Outcome(status, std::move(reply));
}

void Client::Predict(const Request& request, Callback done) const {
  if (!request.status().ok()) return done(request.status());
  struct Call {
    grpc::ClientContext context;
    v1::PredictResponse reply;
  };
  const auto call = std::make_shared<Call>();
  connection_->SetDeadline(call->context);
  connection_->stub->async()->Predict(&call->context, &request.message(), &call->reply,
                                      [call, done = std::move(done)](const grpc::Status& status) {
                                        done(Outcome(status, std::move(call->reply)));
                                      });
}

absl::StatusOr<v1::DescribeResponse> Client::Describe(const std::string& model,
                                                      const std::string& version) const {
  grpc::ClientContext context;
  connection_->SetDeadline(context);
  v1::DescribeRequest request;
  request.set_model(model);
  request.set_version(version);
  v1::DescribeResponse reply;
  const grpc::Status status = connection_->stub->Describe(&context, request, &reply);
  if (!status.ok()) return FromGrpc(status);
  return reply;
}

}  // namespace ragtime::client
