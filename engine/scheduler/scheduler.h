#ifndef RAGTIME_ENGINE_SCHEDULER_SCHEDULER_H_
#define RAGTIME_ENGINE_SCHEDULER_SCHEDULER_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>

#include "engine/scheduler/queue.h"
#include "engine/scheduler/thread_pool.h"

namespace ragtime {

// Runs all models' requests on one thread pool. There is no timer: a free thread takes what is
// waiting. Thread-safe.
class Scheduler {
 public:
  struct Options {
    int threads = 1;
    int64_t max_waiting_items = 1 << 18;           // For each model.
    int64_t max_request_bytes = int64_t{1} << 30;  // For the tensors that one request computes.
    int64_t arena_bytes = kUsualArenaBytes;        // For each thread.
  };

  // The destructor finishes all that was submitted.
  explicit Scheduler(Options options);

  // `done` is called once: on a worker, or on this thread if the queue is full.
  std::shared_ptr<Job> Submit(Request request, Done done);

  // Calls `submit`, and wakes no thread for the requests that come meanwhile until it has returned,
  // or until a few dozen have come. The first of a burst would otherwise start a minibatch alone.
  void Gather(absl::FunctionRef<void()> submit);

  // Answers the job with `reason`, unless it has been answered, and drops its items: at once if
  // they wait, and at the next checkpoint if they run.
  void Cancel(Job& job, absl::Status reason);

  int64_t WaitingItems(const Model& model) const { return queue_.WaitingItems(model); }

 private:
  void WakeForGathered();
  // Runs the next minibatch to its end. Returns false if nothing waits.
  bool RunNext(ThreadPool::Worker& worker, bool is_spare);

  const Options options_;
  Queue queue_;
  std::atomic<int> gatherers_ = 0;
  std::atomic<int> gathered_ = 0;  // The requests that no thread has been woken for.
  ThreadPool pool_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_SCHEDULER_H_
