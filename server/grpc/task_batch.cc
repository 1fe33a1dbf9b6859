#include "server/grpc/task_batch.h"

#include <utility>

namespace ragtime {

void TaskBatch::Add(std::weak_ptr<const void> owner, std::function<void()> task) {
  const absl::MutexLock lock(&mutex_);
  tasks_.push_back({std::move(owner), std::move(task)});
}

void TaskBatch::Flush() {
  {
    const absl::MutexLock lock(&mutex_);
    if (tasks_.empty() || std::exchange(is_flushed_, true)) return;
  }
  executor_([weak = weak_from_this()] {
    if (const std::shared_ptr<TaskBatch> self = weak.lock()) self->RunAll();
  });
}

void TaskBatch::RunAll() {
  absl::ReleasableMutexLock lock(&mutex_);
  is_flushed_ = false;
  std::vector<Task> tasks = std::exchange(tasks_, {});
  lock.Release();
  for (Task& task : tasks) {
    // What a task holds, such as a request's memory, is let go before the next one runs.
    const std::function<void()> run = std::move(task.run);
    if (!task.owner.expired()) run();
  }
}

}  // namespace ragtime
