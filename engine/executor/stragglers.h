#ifndef RAGTIME_ENGINE_EXECUTOR_STRAGGLERS_H_
#define RAGTIME_ENGINE_EXECUTOR_STRAGGLERS_H_

#include <chrono>
#include <optional>
#include <vector>

#include "engine/tensor/batch_layout.h"

namespace ragtime {

// Finds the items of a minibatch that go on in a Loop while other requests only wait for them. They
// are stopped, and the scheduler runs them again later. For one thread.
class Stragglers {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Stragglers(Clock::time_point start) : start_(start) {}

  // Adds the owner of one of the minibatch's items.
  void Watch(const MemoryBudget* owner);
  bool has_several_owners() const { return owners_.size() > 1; }

  // Called before the items `going` of `layout` run another iteration. Returns whether they should
  // stop instead. At least one of the minibatch's requests is never told to stop.
  bool MustStop(const BatchLayout& layout, absl::Span<const int> going, Clock::time_point now);

 private:
  const Clock::time_point start_;
  // When an iteration last served every owner, or else when the first iteration began.
  std::optional<Clock::time_point> all_busy_at_;
  std::vector<const MemoryBudget*> owners_;  // Those that have not been stopped, sorted.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_STRAGGLERS_H_
