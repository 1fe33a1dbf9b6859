#ifndef RAGTIME_ENGINE_SCHEDULER_EXECUTION_H_
#define RAGTIME_ENGINE_SCHEDULER_EXECUTION_H_

#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "engine/executor/run.h"
#include "engine/executor/step_timer.h"
#include "engine/scheduler/preemption.h"
#include "engine/scheduler/queue.h"
#include "engine/scheduler/thread_pool.h"

namespace ragtime {

// Fails the requests whose timeout has passed. Busy threads call this often, and while none is
// busy, nothing waits.
void FailExpired(Queue& queue, Clock::time_point now);

// Has one more thread look at the queue, if items are waiting there.
void WakeIfWaiting(const Queue& queue, ThreadPool& pool);

// Runs one minibatch on the calling thread, and answers its requests.
//
// At its checkpoints, which are between steps and inside long ones, shorter minibatches may preempt
// it. They run on the same thread, on top of the paused call. One that then takes far longer than
// expected is stopped, and goes back to the queue.
class Execution final : private Parallel {
 public:
  // `depth` is the number of minibatches that are paused on this thread.
  Execution(Minibatch minibatch, Queue& queue, ThreadPool::Worker& worker, int depth = 0);

  void RunToEnd();

 private:
  using TakeFunction = Minibatch (Queue::*)(const Minibatch&, Clock::duration, Clock::time_point);

  // Takes the items through the plan, and delivers those that get to its end.
  void Compute(BatchLayout& layout);
  void Deliver(const Minibatch::Member& member, const Run& run, int item);
  // Fails the requests whose items have failed, other than by being stopped.
  void ReportFailures(const BatchLayout& layout);
  void Fail(Job& job, absl::Status status);

  int width() const override;
  void RunParts(const Split& split, Part body) override;
  void Pause() override;
  bool stopped() const override { return stopped_; }

  // Charges the model for the time since the last call. Returns this thread's share of it.
  Clock::duration ChargeTime(Clock::time_point now);
  // Runs the minibatches that `take` finds, for as long as `ran` has earned.
  void Yield(TakeFunction take, Preemption& preemption, Clock::duration ran);
  // How long this thread has worked on the minibatch, without its pauses.
  Clock::duration Elapsed(Clock::time_point now) const { return elapsed_ + (now - resumed_at_); }

  const Minibatch minibatch_;
  Queue& queue_;
  ThreadPool::Worker& worker_;
  const int depth_;
  const std::thread::id thread_ = std::this_thread::get_id();

  Preemption by_other_models_;
  Preemption by_same_model_;
  Clock::time_point resumed_at_ = Clock::now();
  Clock::time_point next_pause_;
  Clock::duration elapsed_ = {};      // On this thread, up to resumed_at_.
  Clock::duration thread_time_ = {};  // The same, on all threads.
  std::atomic<bool> stopped_ = false;
  std::unique_ptr<StepTimer> timer_;  // Null unless the minibatch is being profiled.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_EXECUTION_H_
