#ifndef RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_
#define RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace ragtime {

// Shares a loop with whichever threads are idle. This base class runs every loop on the calling
// thread.
class Parallel {
 public:
  // The unit of cost is one element read or written. This many multiply-adds cost one unit.
  static constexpr int64_t kMultiplyAddsPerElement = 16;

  virtual ~Parallel() = default;

  // How many threads could work on a loop now, the caller included.
  virtual int width() const { return 1; }

  // Returns the number of parts into which a loop of `count` iterations is worth cutting.
  int64_t Parts(int64_t count, int64_t cost_of_each) const {
    const int64_t threads = width();
    const int64_t worth = count / std::max<int64_t>(kLeastCost / (cost_of_each + 1), 1);
    if (threads == 1 || worth <= threads) return std::clamp<int64_t>(worth, 1, threads);
    // Having more parts than threads balances the load, but only long parts repay the overhead.
    const int64_t long_parts = count / std::max<int64_t>(kLongCost / (cost_of_each + 1), 1);
    return threads * std::clamp<int64_t>(long_parts / threads, 1, kMostPartsPerThread);
  }

  // Calls `body` once for each of [0, parts), and returns when all calls have. `body` must not
  // start another loop.
  virtual void ForParts(int64_t parts, absl::FunctionRef<void(int64_t part)> body) {
    for (int64_t part = 0; part < parts; ++part) body(part);
  }

  // Calls `body` on ranges that cover [0, count).
  void For(int64_t count, int64_t cost_of_each,
           absl::FunctionRef<void(int64_t begin, int64_t end)> body) {
    const int64_t parts = Parts(count, cost_of_each);
    ForParts(parts, [&](int64_t part) { body(count * part / parts, count * (part + 1) / parts); });
  }

 private:
  // This takes a few microseconds, which is what it costs to hand work to another thread.
  static constexpr int64_t kLeastCost = 8 << 10;
  static constexpr int64_t kLongCost = 256 << 10;
  static constexpr int64_t kMostPartsPerThread = 4;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_
