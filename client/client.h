// The C++ client.
//
//   ragtime::client::Client client("127.0.0.1:8001");
//   ragtime::client::Request request("minilm");
//   request.Add("input_ids", std::vector<int64_t>{101, 7592, 102});
//   request.Add("input_ids", std::vector<int64_t>{101, 2204, 2851, 999, 102});
//   absl::StatusOr<ragtime::client::Prediction> prediction = client.Predict(request);
//   absl::Span<const float> values = *prediction->outputs()[0].Values<float>();  // [2, 5, 384]

#ifndef RAGTIME_CLIENT_CLIENT_H_
#define RAGTIME_CLIENT_CLIENT_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/prediction.h"
#include "client/request.h"
#include "proto/limits.h"

namespace ragtime::client {

struct Options {
  std::chrono::milliseconds timeout = {};  // For each call; zero means none.
  int max_request_bytes = kMaxMessageBytes;
  // Spreads calls over all the started servers that the address resolves to, and retries a call
  // whose server has gone.
  bool balance = false;

  // TLS is on if this is set or any of the three PEM files is named. Without `ca_cert`, the
  // system's CAs are trusted. A file name that is set but empty is an error, so that a missing
  // value cannot turn security off.
  bool tls = false;
  std::optional<std::string> ca_cert;
  std::optional<std::string> client_cert;
  std::optional<std::string> client_key;
  std::optional<std::string> token_file;  // Holds a bearer token.
};

// The client is thread-safe. It connects at the first call, and again whenever it has to.
class Client {
 public:
  using Callback = std::function<void(absl::StatusOr<Prediction>)>;

  // The address is HOST:PORT, or another of gRPC's forms. If it is wrong, or a file that the
  // options name cannot be read, every call fails with the reason.
  explicit Client(const std::string& address, const Options& options = {});

  absl::StatusOr<Prediction> Predict(const Request& request) const;
  // Returns at once. `done` runs on the client's own thread, and must not own the client, whose
  // destructor waits for all calls.
  void Predict(const Request& request, Callback done) const;

  // Waits for the whole answer, and returns its parts joined. `on_part` sees each part as it comes,
  // on this thread, and returns whether to go on. If it does not, the call ends as CANCELLED.
  using OnPart = std::function<bool(const v1::GenerateResponse&)>;
  absl::StatusOr<v1::GenerateResponse> Generate(const v1::GenerateRequest& request,
                                                const OnPart& on_part = nullptr) const;

  absl::StatusOr<v1::DescribeResponse> Describe(const std::string& model,
                                                const std::string& version = "") const;
  absl::StatusOr<v1::ListModelsResponse> ListModels() const;

  // Returns a client for each server that a balancing client's address has now, or else this
  // client.
  absl::StatusOr<std::vector<Client>> Replicas() const;

  // These need no token. They fail if the server cannot be reached.
  absl::StatusOr<bool> Live() const;
  absl::StatusOr<bool> Ready() const;

 private:
  class Connection;

  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace ragtime::client

#endif  // RAGTIME_CLIENT_CLIENT_H_
