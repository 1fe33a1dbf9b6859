#include "engine/framework/parallel.h"

#include <algorithm>

namespace ragtime {
namespace {

// This takes a few microseconds, which is what it costs to hand work to another thread.
constexpr int64_t kLeastCost = 8 << 10;
// Only parts this long repay the overhead of having more parts than threads.
constexpr int64_t kLongCost = 256 << 10;
// These keep a part to a few milliseconds. The second is for iterations that touch one element
// each, but call a slow function such as pow.
constexpr int64_t kMostCost = 8 << 20;
constexpr int64_t kMostIterations = 256 << 10;

}  // namespace

Parallel::Split Parallel::Split::Finer() const {
  constexpr int64_t kPartsPerThread = 8;
  if (threads == 1) return *this;
  return {count, std::max(parts, std::min(count, kPartsPerThread * threads)), threads};
}

Parallel::Split Parallel::Divide(int64_t count, int64_t cost_of_each,
                                 int64_t parts_per_thread) const {
  const auto parts_that_cost = [&](int64_t cost) {
    return count / std::clamp<int64_t>(cost / (cost_of_each + 1), 1, kMostIterations);
  };
  const int64_t worth = parts_that_cost(kLeastCost);
  if (worth <= 1) return {.count = count, .parts = 1, .threads = 1};

  const int64_t threads = std::min<int64_t>(worth, width());
  const int64_t for_balance =
      threads > 1 ? std::min(parts_that_cost(kLongCost) / threads, parts_per_thread) : 1;
  const int64_t for_checkpoints = parts_that_cost(kMostCost) / threads;
  const int64_t each = std::max({int64_t{1}, for_balance, for_checkpoints});
  return {.count = count, .parts = threads * each, .threads = static_cast<int>(threads)};
}

void Parallel::For(const Split& split, absl::FunctionRef<void(int, int64_t, int64_t)> body) {
  if (split.parts == 1) return body(0, 0, split.count);
  RunParts(split, [&](int thread, int64_t part) {
    if (!Checkpoint()) return false;
    body(thread, split.count * part / split.parts, split.count * (part + 1) / split.parts);
    return true;
  });
}

void Parallel::For(int64_t count, int64_t cost_of_each,
                   absl::FunctionRef<void(int64_t, int64_t)> body) {
  For(Divide(count, cost_of_each),
      [&](int /*thread*/, int64_t begin, int64_t end) { body(begin, end); });
}

void Parallel::RunParts(const Split& split, Part body) {
  for (int64_t part = 0; part < split.parts; ++part) {
    if (!body(0, part)) return;
  }
}

}  // namespace ragtime
