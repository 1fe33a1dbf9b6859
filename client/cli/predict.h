#ifndef RAGTIME_CLIENT_CLI_PREDICT_H_
#define RAGTIME_CLIENT_CLI_PREDICT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/inputs.h"
#include "client/client.h"

namespace ragtime::cli {

// What `predict` and `bench` send.
struct Workload {
  client::Request NewRequest() const;

  std::string model;
  std::string version;
  std::vector<std::string> files;  // "[INPUT=]FILE"
  std::string input_format;        // If it is empty, each file's extension decides.
  std::vector<std::string> outputs;
  double padding_value = 0;
  std::string reduction = "none";
  bool normalize = false;
  bool nonzeros = false;
  std::string gradient;  // Its method, or empty for no gradient.
  std::string gradient_input;
  std::string gradient_output;
  std::vector<int64_t> element;
  uint32_t points = 0;
  uint64_t priority = 0;
  TextColumns columns;
  std::optional<bool> truncate;
  std::string prompt_name;
};

struct PredictOptions {
  std::string format;  // The default is "jsonl" for one file of lines or rows, and else "table".
  std::string folder = ".";
  bool progress = false;
  std::string sequence_id;
  uint64_t chunk = 0;  // If it is not 0, the request is a chunk of that sequence.
  bool is_last_chunk = false;
};

// `ragtime predict`. It sends all the files' sequences as one request or, for the format "jsonl",
// each line as a request of its own.
absl::Status Predict(const client::Client& client, const Workload& workload,
                     const PredictOptions& options);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_PREDICT_H_
