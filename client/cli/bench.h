#ifndef RAGTIME_CLIENT_CLI_BENCH_H_
#define RAGTIME_CLIENT_CLI_BENCH_H_

#include "client/cli/predict.h"

namespace ragtime::cli {

struct BenchOptions {
  double seconds = 10;
  int concurrency = 64;  // For a closed loop, in which each answer starts the next request.
  double rate = 0;       // Above 0, an open loop: requests start at random, this many a second.
  int64_t length = 0;    // The length of the made-up sequence, or 0 for the default.
  int sequences = 1;     // In each request.
  bool json = false;
  bool progress = false;
};

// `ragtime bench`: sends the workload's sequences, a few to a request, over and over.
absl::Status Bench(const client::Client& client, const Workload& workload,
                   const BenchOptions& options);

}  // namespace ragtime::cli

#endif  // RAGTIME_CLIENT_CLI_BENCH_H_
