#ifndef RAGTIME_SERVER_TASK_QUEUE_H_
#define RAGTIME_SERVER_TASK_QUEUE_H_

#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"

namespace ragtime {

// Runs tasks that are too slow for the network's threads, which must stay free to answer probes.
// Tasks start in order, and the destructor finishes them all. The class is thread-safe.
class TaskQueue {
 public:
  explicit TaskQueue(int threads);
  ~TaskQueue();

  void Add(std::function<void()> task);
  int64_t waiting() const;
  size_t threads() const { return threads_.size(); }
  // Whether the caller is one of this queue's tasks.
  bool IsCurrent() const;

 private:
  bool HasTasksOrIsStopping() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return stopping_ || !tasks_.empty();
  }
  void Work();

  mutable absl::Mutex mutex_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::jthread> threads_;
};

// Calls `task` at intervals until the returned thread is destroyed.
std::jthread Repeat(absl::Duration interval, std::function<void()> task);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_TASK_QUEUE_H_
