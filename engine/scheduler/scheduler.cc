#include "engine/scheduler/scheduler.h"

#include "engine/scheduler/execution.h"

namespace ragtime {

Scheduler::Scheduler(Options options)
    : options_(options),
      queue_(options_.max_waiting_items, options_.threads),
      pool_(options_.threads, options_.arena_bytes,
            [this](ThreadPool::Worker& worker) { return RunNext(worker); }) {}

std::shared_ptr<Job> Scheduler::Submit(Request request, Done done) {
  auto job = std::make_shared<Job>(std::move(request), options_.max_request_bytes, std::move(done));
  if (absl::Status status = queue_.Push(job); !status.ok()) {
    job->Fail(std::move(status));
  } else {
    pool_.Wake();
  }
  return job;
}

void Scheduler::Cancel(Job& job, absl::Status reason) {
  queue_.Remove(job);
  job.Fail(std::move(reason));
}

bool Scheduler::RunNext(ThreadPool::Worker& worker) {
  const Clock::time_point now = Clock::now();
  FailExpired(queue_, now);
  Minibatch minibatch = queue_.Take(now);
  if (minibatch.empty()) return false;
  Execution(std::move(minibatch), queue_, worker).RunToEnd();
  return true;
}

}  // namespace ragtime
