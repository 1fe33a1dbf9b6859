#ifndef RAGTIME_BENCH_NATIVE_TRACE_H_
#define RAGTIME_BENCH_NATIVE_TRACE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/client.h"

namespace ragtime::bench {

// Each line of the trace is a request for greedy tokens: the second at which it arrives, the length
// of its answer, and its prompt's ids. Returns a JSON list that has, for each request, the second
// at which each of its tokens came.
absl::StatusOr<std::string> PlayTrace(const client::Client& client, const std::string& model,
                                      std::string_view trace);

}  // namespace ragtime::bench

#endif  // RAGTIME_BENCH_NATIVE_TRACE_H_
