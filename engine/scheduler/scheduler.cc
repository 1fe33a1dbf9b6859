#include "engine/scheduler/scheduler.h"

#include "engine/scheduler/cores.h"
#include "engine/scheduler/execution.h"

namespace ragtime {

Scheduler::Scheduler(Options options)
    : options_(options),
      queue_(options_.max_waiting_items, options_.threads, CacheBytes()),
      pool_(options_.threads, options_.arena_bytes, std::bind_front(&Scheduler::RunNext, this)) {}

std::shared_ptr<Job> Scheduler::Submit(Request request, Done done) {
  auto job = std::make_shared<Job>(std::move(request), options_.max_request_bytes, std::move(done));
  if (absl::Status status = queue_.Push(job); !status.ok()) {
    job->Fail(std::move(status));
    return job;
  }
  // These take the server about half a millisecond to decode.
  constexpr int kMostGathered = 32;
  if (++gathered_ >= kMostGathered || gatherers_ == 0) WakeForGathered();
  return job;
}

void Scheduler::Gather(absl::FunctionRef<void()> submit) {
  ++gatherers_;
  submit();
  --gatherers_;
  WakeForGathered();
}

void Scheduler::WakeForGathered() {
  if (gathered_.exchange(0) > 0) WakeIfWaiting(queue_, pool_);
}

void Scheduler::Cancel(Job& job, absl::Status reason) {
  queue_.Remove(job);
  job.Fail(std::move(reason));
}

bool Scheduler::RunNext(ThreadPool::Worker& worker, bool is_spare) {
  const Clock::time_point now = Clock::now();
  FailExpired(queue_, now);
  Minibatch minibatch = queue_.Take(now);
  if (minibatch.empty() && is_spare) minibatch = queue_.TakeHeldBack(now);
  if (minibatch.empty()) return false;
  // Spinning saves a lone caller the time of a wake-up. Under load, it only takes the core from the
  // threads that bring the next requests.
  worker.set_spins(minibatch.members.front().job == minibatch.members.back().job);
  Execution(std::move(minibatch), queue_, worker).RunToEnd();
  return true;
}

}  // namespace ragtime
