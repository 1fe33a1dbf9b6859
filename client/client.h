// The C++ client.
//
//   ragtime::client::Client client("127.0.0.1:8001");
//   ragtime::client::Request request("minilm");
//   request.Add("input_ids", std::vector<int64_t>{101, 7592, 102});
//   request.Add("input_ids", std::vector<int64_t>{101, 2204, 2851, 999, 102});
//   absl::StatusOr<ragtime::client::Prediction> prediction = client.Predict(request);
//   absl::Span<const float> values = *prediction->outputs()[0].Values<float>();  // [2, 5, 384]

#ifndef CLIENT_CLIENT_H_
#define CLIENT_CLIENT_H_

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/prediction.h"
#include "client/request.h"

namespace ragtime::client {

// Thread-safe. It connects at the first call, and again whenever it has to.
class Client {
 public:
  using Callback = std::function<void(absl::StatusOr<Prediction>)>;

  // `timeout` is for each call; zero means none.
  explicit Client(const std::string& address, std::chrono::milliseconds timeout = {});

  absl::StatusOr<Prediction> Predict(const Request& request) const;

  // Returns at once. `done` runs on the client's own thread, and must not own the client, whose
  // destructor waits for all calls.
  void Predict(const Request& request, Callback done) const;

  absl::StatusOr<v1::DescribeResponse> Describe(const std::string& model,
                                                const std::string& version = "") const;

 private:
  struct Connection;

  std::shared_ptr<Connection> connection_;
};

}  // namespace ragtime::client

#endif  // CLIENT_CLIENT_H_
