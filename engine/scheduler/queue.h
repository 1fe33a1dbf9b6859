#ifndef RAGTIME_ENGINE_SCHEDULER_QUEUE_H_
#define RAGTIME_ENGINE_SCHEDULER_QUEUE_H_

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/scheduler/job.h"

namespace ragtime {

// Items of one model that run together.
struct Minibatch {
  struct Member {
    std::shared_ptr<Job> job;
    int item;
  };

  const Request& leader() const { return members[0].job->request(); }
  const Model& model() const { return *leader().model; }
  bool is_bulk() const { return members[0].job->is_bulk(); }

  std::vector<Member> members;
  int64_t rows = 0;
  int64_t longest = 0;  // The most rows in one item.
};

// The items that wait. Models take turns, a minibatch each. Within a model, requests go by
// priority, and those of one priority take turns, an item each: a small request never waits for a
// large one to finish. Bulk requests share minibatches only with each other. Thread-safe.
class Queue {
 public:
  explicit Queue(int64_t max_items) : max_items_(max_items) {}

  // Fails with RESOURCE_EXHAUSTED if the job's items do not all fit.
  absl::Status Push(std::shared_ptr<Job> job);
  // Frees the places of a job's items that have not started.
  void Remove(const Job& job);

  // Whatever waits, up to the model's budget in rows; empty if nothing does. An item that is over
  // the budget by itself comes alone.
  Minibatch Take();
  // Like Take, but only the items that may preempt `running`. That leaves out items that are over
  // budget, bulk requests, and less urgent requests for the same model. Takes no lock while only
  // bulk requests wait.
  Minibatch TakeAheadOf(const Minibatch& running);
  // The jobs that should have started by `now`. Takes no lock while there can be none.
  std::vector<std::shared_ptr<Job>> TakeExpired(Clock::time_point now);

  int64_t WaitingItems(const Model& model) const;

 private:
  struct Waiting {
    int64_t items() const { return job->size() - next; }

    std::shared_ptr<Job> job;
    int next = 0;
  };
  using PriorityLevel = std::deque<Waiting>;
  struct ModelQueue {
    const Model* model;
    std::map<uint64_t, PriorityLevel> levels;  // By priority. None is empty.
  };

  // Serves the models round-robin. `running` is the minibatch to preempt, or null.
  Minibatch TakeFromNextModel(const Minibatch* running);
  // Moves items from `level` to the minibatch. Returns whether it may have room for more.
  bool Fill(Minibatch& minibatch, PriorityLevel& level, bool preempts)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Count(const Job& job, int64_t items) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Prune() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t max_items_;
  mutable absl::Mutex mutex_;
  std::deque<ModelQueue> model_queues_ ABSL_GUARDED_BY(mutex_);
  int64_t items_ ABSL_GUARDED_BY(mutex_) = 0;
  std::atomic<int64_t> ordinary_items_ = 0;  // Those that are not of bulk requests.
  std::atomic<Clock::time_point> no_deadline_before_ = Clock::time_point::max();
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_QUEUE_H_
