#ifndef RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_
#define RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_

#include <algorithm>
#include <cstdint>

#include "absl/functional/function_ref.h"

namespace ragtime {

// Shares a loop with whichever threads are idle. This base class has none to share with.
class Parallel {
 public:
  // Costs count elements that are read or written; this many multiply-adds cost as much as one.
  static constexpr int64_t kMultiplyAddsPerElement = 16;

  virtual ~Parallel() = default;

  // How many threads could work on a loop now, the caller included.
  virtual int width() const { return 1; }

  // Into how many parts a loop is worth cutting.
  int64_t Parts(int64_t count, int64_t cost_of_each) const {
    const int64_t threads = width();
    const int64_t worth = count / std::max<int64_t>(kLeastCost / (cost_of_each + 1), 1);
    if (threads == 1 || worth <= threads) return std::clamp<int64_t>(worth, 1, threads);
    // More parts than threads even out their speeds, but only long parts can afford the cuts.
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
  static constexpr int64_t kLeastCost = 8 << 10;  // A few microseconds: the price of a handover.
  static constexpr int64_t kLongCost = 256 << 10;
  static constexpr int64_t kMostPartsPerThread = 4;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_
