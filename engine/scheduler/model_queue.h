#ifndef RAGTIME_ENGINE_SCHEDULER_MODEL_QUEUE_H_
#define RAGTIME_ENGINE_SCHEDULER_MODEL_QUEUE_H_

#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "engine/scheduler/minibatch.h"
#include "engine/scheduler/speed.h"

namespace ragtime {

// The waiting items of one model.
//
// Requests go by priority. Within a priority, each size class has a lane, in which the oldest
// request goes first. The lanes take turns, one minibatch each. A request that is unlikely to meet
// its deadline moves to a lane of late requests. Those lanes run only when the others are empty,
// and their newest request goes first.
//
// No operation looks at more than the ends of each lane, so none takes longer as the backlog grows.
// Only a request that comes back after it has started has to search for its place. Not thread-safe.
class ModelQueue {
 public:
  // What a minibatch that preempts another must satisfy. The defaults allow anything.
  struct Bounds {
    uint64_t priority = std::numeric_limits<uint64_t>::max();
    int size_class = std::numeric_limits<int>::max();
    Clock::duration time = Clock::duration::max();
    bool small_may_take_longer = false;  // Whether size class 0 is exempt from `time`.
  };

  ModelQueue(int64_t max_rows, int threads) : max_rows_(max_rows), threads_(threads) {}

  int64_t items() const { return items_; }
  int64_t requests(uint64_t priority) const;
  // Whether Take would find anything.
  bool ready() const { return !lanes_.empty(); }
  bool can_fill_minibatch() const { return rows_ >= max_rows_; }

  void Push(const std::shared_ptr<Job>& job);
  void Remove(const Job& job);

  // Fills a minibatch up to max_rows, starting from the lane whose turn it is. An item that is
  // larger than that comes alone. The queue must be ready.
  Minibatch Take(Clock::time_point now);
  // Starts from the smallest requests instead. Returns an empty minibatch if none is within bounds.
  Minibatch TakeWithin(const Bounds& bounds, Clock::time_point now);
  // Must be called for each minibatch that was taken.
  void Finish(const Minibatch& minibatch, const Outcome& outcome);

 private:
  struct Entry;

  struct LaneName {
    auto Key() const { return std::tuple(priority, late, size_class); }
    bool operator<(const LaneName& other) const { return Key() < other.Key(); }

    uint64_t priority;
    bool late;
    int size_class;
  };
  using Lane = std::multimap<Clock::time_point, Entry*>;  // By when they were submitted.
  using Lanes = std::map<LaneName, Lane>;                 // None is empty.
  struct Position {
    Lanes::iterator lane;
    Lane::iterator place;
  };

  struct Entry {
    std::shared_ptr<Job> job;
    std::vector<int> items;  // The next one is last.
    int64_t rows = 0;        // Of those items.
    int size_class = 0;
    bool late = false;
    Clock::duration least_time = {};  // How long its items had run when they were stopped.
    // It is in no lane while it must run alone and has a minibatch running.
    std::optional<Position> position;
  };
  using Heads = absl::InlinedVector<Entry*, 8>;

  Entry& EntryFor(const std::shared_ptr<Job>& job);
  // Counts items that were added to the entry, or with negative numbers, taken from it.
  void Count(Entry& entry, int64_t items, int64_t rows);
  // Puts the entry in the lane that its fields call for, and takes it out of any other.
  void Enqueue(Entry& entry);
  void Dequeue(Entry& entry);

  // Returns the first request of each lane of the most urgent priority, in the lanes' order. It
  // first moves aside those that have become late.
  Heads FindHeads(Clock::time_point now);
  bool IsLate(const Entry& entry, Clock::time_point now) const;

  Minibatch Fill(Entry& first, const Bounds& bounds, Clock::time_point now);
  // Moves as many of the entry's items as fit to the minibatch. Returns whether all of them did.
  bool MoveItems(Entry& entry, Minibatch& minibatch, Clock::time_point now);
  // Whether a minibatch that starts with this entry should keep to the bounds' time.
  bool IsShortEnough(const Entry& entry, const Bounds& bounds) const;
  static bool RanksHighEnough(const Entry& entry, const Bounds& bounds);

  static int64_t NextRows(const Entry& entry);
  Clock::duration TimeFor(int64_t rows) const;

  const int64_t max_rows_;
  const int threads_;
  std::unordered_map<const Job*, Entry> entries_;
  Lanes lanes_;
  std::map<uint64_t, int64_t> requests_;  // The number of entries for each priority.
  int64_t items_ = 0;
  int64_t rows_ = 0;
  int last_turn_ = -1;  // The size class that Take served last.
  // Attention makes the rows of an item that exceeds max_rows slower, so they are timed apart.
  Speed usual_speed_;
  Speed oversized_speed_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_MODEL_QUEUE_H_
