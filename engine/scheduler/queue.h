#ifndef RAGTIME_ENGINE_SCHEDULER_QUEUE_H_
#define RAGTIME_ENGINE_SCHEDULER_QUEUE_H_

#include <atomic>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/scheduler/model_queue.h"

namespace ragtime {

// The waiting items of all models. The model that has used the least time goes next, and its
// ModelQueue decides which of its items do. The caller reads the clock. Thread-safe.
//
// Each minibatch reads all of its model's weights. If those exceed the cache, many small
// minibatches at once would wait for memory. So once such a model has a few running, the queue
// holds its items back until they fill a minibatch, and the other threads help with those few.
//
// The steps of a decoder have one minibatch at a time, on all threads. Its jobs come back for their
// next step before it finishes, so the next one has them all, and whatever has arrived meanwhile.
class Queue {
 public:
  // `max_items` is for each model.
  Queue(int64_t max_items, int threads, int64_t cache_bytes = INT64_MAX)
      : max_items_(max_items), threads_(threads), cache_bytes_(cache_bytes) {}

  // Fails with RESOURCE_EXHAUSTED if the job's items do not all fit.
  absl::Status Push(const std::shared_ptr<Job>& job);
  // Frees the places of a job's items that have not started.
  void Remove(const Job& job);

  // Whether Take would find anything, and whether TakeHeldBack would. They take no lock.
  bool ready() const { return any_ready_.load(); }
  bool holds_back() const { return any_held_back_.load(); }
  int64_t WaitingItems(const Model& model) const;

  // These return an empty minibatch if there is nothing to take.
  Minibatch Take(Clock::time_point now);
  // This is for a thread that has nothing to help with.
  Minibatch TakeHeldBack(Clock::time_point now);
  // Takes a minibatch to preempt `running`, which has run for `elapsed`. It is expected to take at
  // most half as long as `running`, unless it is of small requests and `running` is not. The first
  // looks at the models that have used no more time than that of `running`. The second looks at
  // that model's requests of a smaller size class and of no lower priority.
  Minibatch TakeFromOtherModels(const Minibatch& running, Clock::duration elapsed,
                                Clock::time_point now);
  Minibatch TakeFromSameModel(const Minibatch& running, Clock::duration elapsed,
                              Clock::time_point now);

  // Adds to the time that a running minibatch's model has used.
  void Charge(const Minibatch& minibatch, Clock::duration time);
  // Must be called for each minibatch that was taken.
  void Finish(const Minibatch& minibatch, const Outcome& outcome);

  // Removes the jobs that should have started by `now`. It takes no lock while there are none.
  std::vector<std::shared_ptr<Job>> TakeExpired(Clock::time_point now);

 private:
  struct Account;
  using Line = std::multimap<Clock::duration, Account*>;  // By the time that they have used.

  struct Account {
    std::weak_ptr<const Model> model;
    ModelQueue queue;
    int most_running;  // With this many minibatches running, it starts only full ones.
    bool runs_steps;   // Whether it starts none at all while one is running.
    int running = 0;
    Clock::duration used = {};
    Line* line = nullptr;  // It is in none while it has nothing to take.
    Line::iterator place;
  };

  Account& AccountOf(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int MostRunning(const Model& model) const;
  // Must follow any change to the account. It puts the account in its place in the right line.
  void Update(Account& account) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Minibatch TakeFirst(const Line& line, Clock::time_point now)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Must follow the taking of a minibatch from the account's queue. Returns the minibatch.
  Minibatch Taken(Account& account, Minibatch minibatch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForgetExpiry(const Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t max_items_;
  const int threads_;
  const int64_t cache_bytes_;
  mutable absl::Mutex mutex_;
  std::unordered_map<const Model*, Account> accounts_ ABSL_GUARDED_BY(mutex_);
  Line ready_ ABSL_GUARDED_BY(mutex_);
  Line held_back_ ABSL_GUARDED_BY(mutex_);
  // The least time that a model with waiting items has used. A model that had nothing waiting is
  // moved up to this, so that it cannot save up time while it is idle.
  Clock::duration virtual_time_ ABSL_GUARDED_BY(mutex_) = {};
  // The jobs that have a timeout and have not started, by when they expire.
  std::map<std::pair<Clock::time_point, const Job*>, std::shared_ptr<Job>> expiries_
      ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> any_ready_ = false;
  std::atomic<bool> any_held_back_ = false;
  std::atomic<Clock::time_point> no_expiry_before_ = Clock::time_point::max();
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_QUEUE_H_
