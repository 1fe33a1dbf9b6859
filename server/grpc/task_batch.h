#ifndef RAGTIME_SERVER_GRPC_TASK_BATCH_H_
#define RAGTIME_SERVER_GRPC_TASK_BATCH_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/net/session.h"

namespace ragtime {

// Gathers the tasks that other threads have for one connection. Waking that connection's thread,
// and writing to its socket, cost more than a small reply does, so many tasks share both.
// Thread-safe.
class TaskBatch : public std::enable_shared_from_this<TaskBatch> {
 public:
  explicit TaskBatch(Executor executor) : executor_(std::move(executor)) {}

  // The task may wait until the next Flush. It is dropped if `owner` has gone by then.
  void Add(std::weak_ptr<const void> owner, std::function<void()> task);
  // Has the executor run all the tasks so far, in order.
  void Flush();

 private:
  struct Task {
    std::weak_ptr<const void> owner;
    std::function<void()> run;
  };

  void RunAll();

  const Executor executor_;
  absl::Mutex mutex_;
  std::vector<Task> tasks_ ABSL_GUARDED_BY(mutex_);
  bool is_flushed_ ABSL_GUARDED_BY(mutex_) = false;  // Whether a call of RunAll is on its way.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GRPC_TASK_BATCH_H_
