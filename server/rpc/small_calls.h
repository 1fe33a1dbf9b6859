// Handlers for the calls that run no model. Their messages are small, and are not admitted.

#ifndef RAGTIME_SERVER_RPC_SMALL_CALLS_H_
#define RAGTIME_SERVER_RPC_SMALL_CALLS_H_

#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/grpc/call.h"

namespace ragtime {

using MakeHandler = std::function<absl::StatusOr<std::unique_ptr<GrpcCall::Handler>>(GrpcCall&)>;

// Reads the call's messages, of up to 64 KiB each, and parses them.
class SmallCall : public GrpcCall::Handler {
 public:
  void OnAnnounce(int64_t bytes) override;
  void OnMessage(WireMessage message, bool is_compressed) final;
  void OnEnd() override;

 protected:
  SmallCall(GrpcCall& call, const google::protobuf::Message& request_type)
      : call_(call), request_type_(request_type) {}

  // The request is of the type that the constructor was given.
  virtual void OnRequest(const google::protobuf::Message& request) = 0;
  // Only one reply may be on its way at a time.
  void Write(std::string bytes);

  GrpcCall& call_;
  bool has_request_ = false;

 private:
  absl::Status TakeMessage(WireMessage message, bool is_compressed);

  const google::protobuf::Message& request_type_;
};

// Ends a unary call, with the bytes of its reply or with an error. Any thread may call it, once.
using Respond = std::function<void(absl::StatusOr<std::string>)>;

MakeHandler UnaryOfType(
    const google::protobuf::Message& request_type,
    std::function<void(const google::protobuf::Message&, const Respond&)> serve);

// Serves a unary method that answers later.
template <typename Request>
MakeHandler SlowUnary(std::function<void(const Request&, const Respond&)> serve) {
  return UnaryOfType(Request::default_instance(),
                     [serve](const google::protobuf::Message& request, const Respond& respond) {
                       serve(static_cast<const Request&>(request), respond);
                     });
}

// Serves a unary method that answers at once.
template <typename Request, typename Response>
MakeHandler Unary(std::function<absl::Status(const Request&, Response&)> fill) {
  return SlowUnary<Request>([fill](const Request& request, const Respond& respond) {
    Response response;
    const absl::Status status = fill(request, response);
    respond(status.ok() ? absl::StatusOr<std::string>(response.SerializeAsString()) : status);
  });
}

}  // namespace ragtime

#endif  // RAGTIME_SERVER_RPC_SMALL_CALLS_H_
