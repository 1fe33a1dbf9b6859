#ifndef ENGINE_SCHEDULER_QUEUE_H_
#define ENGINE_SCHEDULER_QUEUE_H_

#include <deque>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "engine/scheduler/job.h"

namespace ragtime {

// Items of one model that run together.
struct Minibatch {
  struct Member {
    std::shared_ptr<Job> job;
    int item;
  };

  const Model& model() const { return *members[0].job->request().model; }

  std::vector<Member> members;
  int64_t rows = 0;
};

// The items that wait. Models take turns, a minibatch each, and within a model requests take turns,
// an item each: a small request never waits for a large one to finish. Thread-safe.
class Queue {
 public:
  explicit Queue(int64_t max_items) : max_items_(max_items) {}

  // Fails with RESOURCE_EXHAUSTED if the job's items do not all fit.
  absl::Status Push(std::shared_ptr<Job> job);

  // Frees the places of a job's items that have not started.
  void Remove(const Job& job);

  // Whatever waits, up to the model's budget in rows; empty if nothing does. An item that is over
  // the budget by itself comes alone, or stays in line if `within_budget` is set.
  Minibatch Take(bool within_budget = false);

 private:
  struct Waiting {
    std::shared_ptr<Job> job;
    int next = 0;
  };
  struct Lane {
    const Model* model;
    std::deque<Waiting> jobs;
  };

  Minibatch TakeFrom(Lane& lane, bool within_budget) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t max_items_;
  absl::Mutex mutex_;
  std::deque<Lane> lanes_ ABSL_GUARDED_BY(mutex_);
  int64_t items_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ragtime

#endif  // ENGINE_SCHEDULER_QUEUE_H_
