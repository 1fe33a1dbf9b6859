#include "client/client.h"

#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/sync_stream.h>

#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "base/files.h"
#include "client/address.h"

namespace ragtime::client {
namespace {

constexpr const char* kPredict = "/ragtime.v1.Inference/Predict";
constexpr const char* kGenerate = "/ragtime.v1.Inference/Generate";

// The health check asks whether a server has started, and not whether it is ready. One that is
// about to stop still serves, and may be the only one that the client knows until its connection
// ends.
//
// A call that reaches a server just as it closes its port is cancelled, so CANCELLED is retried
// too. That is safe, because only a sequence's chunks have side effects, and those go another way.
constexpr const char* kBalancing = R"({
  "loadBalancingConfig": [{"round_robin": {}}],
  "healthCheckConfig": {"serviceName": "startup"},
  "methodConfig": [{
    "name": [{"service": "ragtime.v1.Inference"}],
    "retryPolicy": {
      "maxAttempts": 5, "initialBackoff": "0.1s", "maxBackoff": "2s", "backoffMultiplier": 3,
      "retryableStatusCodes": ["UNAVAILABLE", "CANCELLED"]}}]})";

// gRPC looks a name up again when a connection ends or fails. By default it does so at most every
// 30 s, and it may wait two minutes to reconnect. Every replica can be replaced in that time.
constexpr int kMinMillisecondsBetweenLookups = 100;
constexpr int kMaxMillisecondsBetweenReconnects = 1000;

absl::Status CheckFileNames(const Options& options) {
  for (const auto& [option, file] : {std::pair{"ca_cert", options.ca_cert},
                                     {"client_cert", options.client_cert},
                                     {"client_key", options.client_key},
                                     {"token_file", options.token_file}}) {
    if (file == "") return Invalid("{} is empty. Name a file, or leave the option out", option);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> Credentials(const Options& options) {
  if (!options.tls && !options.ca_cert && !options.client_cert && !options.client_key) {
    return grpc::InsecureChannelCredentials();
  }
  grpc::SslCredentialsOptions tls;
  if (options.ca_cert) {
    RAGTIME_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadCredential(*options.ca_cert));
  }
  if (options.client_cert && options.client_key) {
    RAGTIME_ASSIGN_OR_RETURN(tls.pem_cert_chain, ReadCredential(*options.client_cert));
    RAGTIME_ASSIGN_OR_RETURN(tls.pem_private_key, ReadCredential(*options.client_key));
  } else if (options.client_cert || options.client_key) {
    return Invalid("a client certificate and its key must be given together");
  }
  return grpc::SslCredentials(tls);
}

// gRPC has no distinct error for a port that answers in another protocol, so every failure to
// connect gets the advice.
absl::Status FromGrpc(const grpc::Status& status) {
  std::string message = status.error_message();
  if (message.starts_with("failed to connect")) {
    message +=
        ". Check that this is the server's gRPC port (8001 by default) and not its HTTP port, and "
        "that both sides or neither use TLS";
  }
  return {static_cast<absl::StatusCode>(status.error_code()), message};
}

std::string PercentEncoded(const std::string& text) {
  std::string encoded;
  for (const char letter : text) {
    const bool is_plain = absl::ascii_isalnum(letter) || absl::StrContains("-._~", letter);
    encoded +=
        is_plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<uint8_t>(letter));
  }
  return encoded;
}

absl::StatusOr<Prediction> ToPrediction(absl::StatusOr<v1::PredictResponse> reply) {
  RAGTIME_RETURN_IF_ERROR(reply.status());
  return Prediction(*std::move(reply));
}

}  // namespace

// Replies arrive through a completion queue of our own. gRPC 1.51's callback API would hold some of
// them back for 100 ms whenever it had been idle.
class Client::Connection {
 public:
  // `authority` is given for one replica. It is the name that the replica was looked up by, if any.
  Connection(std::string address, Options options,
             const std::optional<std::string>& authority = std::nullopt)
      : address_(std::move(address)), options_(std::move(options)) {
    status_ = Open(authority);
  }
  ~Connection() { replies_.Shutdown(); }

  template <typename Reply, typename Message>
  void Start(const std::string& method, const Message& message,
             std::function<void(absl::StatusOr<Reply>)> done) {
    if (!status_.ok()) {
      done(status_);
      return;
    }
    struct Call {
      grpc::ClientContext context;
      Reply reply;
      grpc::Status status;
    };
    const auto call = std::make_shared<Call>();
    Prepare(call->context);
    // A proxy can keep a sequence on one replica by this header.
    if constexpr (std::is_same_v<Message, v1::PredictRequest>) {
      if (!message.sequence_id().empty())
        call->context.AddMetadata("ragtime-sequence", PercentEncoded(message.sequence_id()));
    }
    auto* delivery = new Delivery([call, done = std::move(done)] {
      if (call->status.ok()) {
        done(std::move(call->reply));
      } else {
        done(FromGrpc(call->status));
      }
    });
    const auto reader = grpc::TemplatedGenericStub<Message, Reply>(channel_).PrepareUnaryCall(
        &call->context, method, message, &replies_);
    reader->StartCall();
    reader->Finish(&call->reply, &call->status, delivery);
  }

  template <typename Reply, typename Message>
  absl::StatusOr<Reply> Await(const std::string& method, const Message& message) {
    if (std::this_thread::get_id() == deliverer_.get_id()) {
      return absl::FailedPreconditionError("a callback cannot wait for its own client");
    }
    const auto answer = std::make_shared<std::promise<absl::StatusOr<Reply>>>();
    Start<Reply>(method, message,
                 [answer](absl::StatusOr<Reply> reply) { answer->set_value(std::move(reply)); });
    return answer->get_future().get();
  }

  absl::StatusOr<v1::GenerateResponse> Generate(const v1::GenerateRequest& request,
                                                const OnPart& on_part) const {
    RAGTIME_RETURN_IF_ERROR(status_);
    grpc::ClientContext context;
    Prepare(context);
    // This is what protoc's plugin for gRPC would write, which the build can thus do without.
    const grpc::internal::RpcMethod method(kGenerate, grpc::internal::RpcMethod::SERVER_STREAMING);
    const std::unique_ptr<grpc::ClientReader<v1::GenerateResponse>> reader(
        grpc::internal::ClientReaderFactory<v1::GenerateResponse>::Create(channel_.get(), method,
                                                                          &context, request));
    v1::GenerateResponse whole;
    std::string text;
    bool goes_on = true;
    for (v1::GenerateResponse part; goes_on && reader->Read(&part);) {
      goes_on = on_part == nullptr || on_part(part);
      text += part.text();
      whole.MergeFrom(part);
    }
    if (!goes_on) context.TryCancel();
    const grpc::Status status = reader->Finish();
    if (!goes_on) return absl::CancelledError("the caller has stopped the answer");
    if (!status.ok()) return FromGrpc(status);
    whole.set_text(text);
    return whole;
  }

  absl::StatusOr<bool> Serves(const std::string& service) {
    // StringValue and Int32Value have the same encoding as grpc.health.v1's messages. Linking those
    // messages here could clash with a user's program that links them too.
    constexpr int kServing = 1;
    google::protobuf::StringValue request;
    request.set_value(service);
    RAGTIME_ASSIGN_OR_RETURN(const auto reply, Await<google::protobuf::Int32Value>(
                                                   "/grpc.health.v1.Health/Check", request));
    return reply.value() == kServing;
  }

  bool balances() const { return options_.balance && status_.ok(); }

  // gRPC's balancer has no way to send a call where an earlier one went, so each server gets a
  // connection of its own. One whose server has gone lasts only while a sequence holds it.
  absl::StatusOr<std::vector<Client>> Replicas() {
    RAGTIME_ASSIGN_OR_RETURN(const Servers servers, FindServers(address_));
    Options direct = options_;
    direct.balance = false;
    const std::scoped_lock lock(mutex_);
    std::erase_if(replicas_, [&](const auto& entry) {
      return std::ranges::count(servers.addresses, entry.first) == 0;
    });
    std::vector<Client> clients;
    for (const std::string& address : servers.addresses) {
      std::shared_ptr<Connection>& replica = replicas_[address];
      if (replica == nullptr)
        replica = std::make_shared<Connection>(address, direct, servers.authority);
      clients.push_back(Client(replica));
    }
    return clients;
  }

 private:
  using Delivery = std::function<void()>;

  void Prepare(grpc::ClientContext& context) const {
    if (options_.timeout.count() > 0)
      context.set_deadline(std::chrono::system_clock::now() + options_.timeout);
    if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  }

  absl::Status Open(const std::optional<std::string>& authority) {
    RAGTIME_RETURN_IF_ERROR(CheckAddress(address_));
    RAGTIME_RETURN_IF_ERROR(CheckFileNames(options_));
    if (options_.token_file) {
      RAGTIME_ASSIGN_OR_RETURN(token_, ReadToken(*options_.token_file));
    }
    RAGTIME_ASSIGN_OR_RETURN(const auto credentials, Credentials(options_));
    grpc::ChannelArguments arguments;
    arguments.SetMaxSendMessageSize(options_.max_request_bytes);
    arguments.SetMaxReceiveMessageSize(-1);  // The server limits replies, with a clearer error.
    arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kMinMillisecondsBetweenLookups);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kMaxMillisecondsBetweenReconnects);
    if (authority || IsLocal(address_)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    if (authority && !authority->empty())
      arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, *authority);
    if (options_.balance) {
      arguments.SetServiceConfigJSON(kBalancing);
      arguments.SetInt(GRPC_ARG_PER_RPC_RETRY_BUFFER_SIZE, options_.max_request_bytes);
    }
    channel_ = grpc::CreateCustomChannel(address_, credentials, arguments);
    return absl::OkStatus();
  }

  void DeliverReplies() {
    bool ok = false;
    for (void* tag = nullptr; replies_.Next(&tag, &ok);) {
      const std::unique_ptr<Delivery> delivery(static_cast<Delivery*>(tag));
      (*delivery)();
    }
  }

  const std::string address_;
  const Options options_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Connection>> replicas_;  // `mutex_` guards it.
  absl::Status status_;
  std::string token_;
  std::shared_ptr<grpc::Channel> channel_;
  grpc::CompletionQueue replies_;
  std::jthread deliverer_{[this] { DeliverReplies(); }};
};

Client::Client(const std::string& address, const Options& options)
    : connection_(std::make_shared<Connection>(address, options)) {}

absl::StatusOr<Prediction> Client::Predict(const Request& request) const {
  RAGTIME_RETURN_IF_ERROR(request.status());
  return ToPrediction(connection_->Await<v1::PredictResponse>(kPredict, request.message()));
}

void Client::Predict(const Request& request, Callback done) const {
  if (!request.status().ok()) {
    done(request.status());
    return;
  }
  connection_->Start<v1::PredictResponse>(
      kPredict, request.message(),
      [done = std::move(done)](auto reply) { done(ToPrediction(std::move(reply))); });
}

absl::StatusOr<v1::GenerateResponse> Client::Generate(const v1::GenerateRequest& request,
                                                      const OnPart& on_part) const {
  return connection_->Generate(request, on_part);
}

absl::StatusOr<v1::DescribeResponse> Client::Describe(const std::string& model,
                                                      const std::string& version) const {
  v1::DescribeRequest request;
  request.set_model(model);
  request.set_version(version);
  return connection_->Await<v1::DescribeResponse>("/ragtime.v1.Inference/Describe", request);
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels() const {
  return connection_->Await<v1::ListModelsResponse>("/ragtime.v1.Inference/ListModels",
                                                    v1::ListModelsRequest());
}

absl::StatusOr<std::vector<Client>> Client::Replicas() const {
  if (connection_->balances()) return connection_->Replicas();
  return std::vector<Client>{*this};
}

absl::StatusOr<bool> Client::Live() const { return connection_->Serves("liveness"); }
absl::StatusOr<bool> Client::Ready() const { return connection_->Serves("readiness"); }

}  // namespace ragtime::client
