#include "bench/native/closed_loop.h"

#include <algorithm>
#include <chrono>
#include <ctime>

#include "absl/synchronization/mutex.h"

namespace ragtime::bench {

Timing RunClosedLoop(size_t count, int in_flight, Send send) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  absl::Mutex mutex;
  std::vector<double> latencies;
  latencies.reserve(count);
  const auto await_answers = [&](int64_t answers) {
    const auto enough = [&] { return std::ssize(latencies) >= answers; };
    const absl::MutexLock lock(&mutex, absl::Condition(&enough));
  };

  const std::clock_t cpu_start = std::clock();
  const Clock::time_point start = Clock::now();
  for (size_t i = 0; i < count; ++i) {
    send(i, [&, sent = Clock::now()] {
      const absl::MutexLock lock(&mutex);
      latencies.push_back(since(sent));
    });
    await_answers(static_cast<int64_t>(i) + 2 - in_flight);
  }
  await_answers(static_cast<int64_t>(count));
  const double seconds = since(start);
  std::ranges::sort(latencies);
  return {seconds, static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC,
          latencies[count / 2]};
}

}  // namespace ragtime::bench
