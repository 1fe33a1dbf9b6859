#ifndef RAGTIME_CLIENT_CLI_PREDICT_LINES_H_
#define RAGTIME_CLIENT_CLI_PREDICT_LINES_H_

#include "client/cli/input_files.h"
#include "client/cli/predict.h"

namespace ragtime::cli {

// Streams a JSON Lines file of any size through the server, and prints a line for each of its
// records, in order. A bad line is reported, and the rest go on; the result then says how many.
absl::Status PredictLines(const client::Client& client, const Workload& workload,
                          const v1::DescribeResponse& model, const InputFile& file,
                          bool show_progress);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_PREDICT_LINES_H_
