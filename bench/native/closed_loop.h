#ifndef RAGTIME_BENCH_NATIVE_CLOSED_LOOP_H_
#define RAGTIME_BENCH_NATIVE_CLOSED_LOOP_H_

#include <functional>
#include <vector>

#include "absl/functional/function_ref.h"

namespace ragtime::bench {

struct Timing {
  double seconds;
  double cpu_seconds;  // Of this whole process.
  double median_latency;
};

// Starts request `index`, and has `done` called, on any thread, when it is answered.
using Send = absl::FunctionRef<void(size_t index, std::function<void()> done)>;

// Sends `count` requests from this thread, keeping `in_flight` of them unanswered.
Timing RunClosedLoop(size_t count, int in_flight, Send send);

}  // namespace ragtime::bench

#endif  // RAGTIME_BENCH_NATIVE_CLOSED_LOOP_H_
