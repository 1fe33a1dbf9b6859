#ifndef CLIENT_CLI_PREDICT_H_
#define CLIENT_CLI_PREDICT_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/client.h"

namespace ragtime::cli {

struct PredictOptions {
  std::string model;
  std::string version;
  std::vector<std::string> files;  // "[INPUT=]FILE"
  std::string input_format;        // Empty: by each file's extension.
  std::vector<std::string> outputs;
  double padding_value = 0;
  std::string format = "table";
  std::string folder = ".";
};

// `ragtime predict`: sends all the files' sequences as one request.
absl::Status Predict(const client::Client& client, const PredictOptions& options);

}  // namespace ragtime::cli

#endif  // CLIENT_CLI_PREDICT_H_
