#include "engine/executor/stragglers.h"

#include <algorithm>
#include <iterator>

namespace ragtime {
namespace {

// A request waits this long, or else this many times as long as it had work itself. The second rule
// keeps the work that is thrown away small when all the items are slow.
constexpr Stragglers::Clock::duration kLeastWait = std::chrono::milliseconds(50);
constexpr int kWaitRatio = 3;

}  // namespace

void Stragglers::Watch(const MemoryBudget* owner) {
  const auto place = std::ranges::lower_bound(owners_, owner);
  if (place == owners_.end() || *place != owner) owners_.insert(place, owner);
}

bool Stragglers::MustStop(const BatchLayout& layout, absl::Span<const int> going,
                          Clock::time_point now) {
  std::erase_if(owners_, [](const MemoryBudget* owner) { return owner->abandoned(); });
  std::vector<const MemoryBudget*> busy;
  busy.reserve(going.size());
  for (const int item : going) busy.push_back(layout.item(item).owner.get());
  std::ranges::sort(busy);
  std::vector<const MemoryBudget*> waiting;
  std::ranges::set_difference(owners_, busy, std::back_inserter(waiting));

  if (waiting.empty() || !all_busy_at_) all_busy_at_ = now;
  const Clock::duration longest_wait = std::max(kLeastWait, kWaitRatio * (*all_busy_at_ - start_));
  if (now - *all_busy_at_ <= longest_wait) return false;
  owners_ = std::move(waiting);
  all_busy_at_ = now;
  return true;
}

}  // namespace ragtime
