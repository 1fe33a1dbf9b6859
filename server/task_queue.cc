#include "server/task_queue.h"

#include <algorithm>

#include "absl/synchronization/notification.h"

namespace ragtime {

TaskQueue::TaskQueue(int threads) {
  while (std::ssize(threads_) < threads) threads_.emplace_back([this] { Work(); });
}

TaskQueue::~TaskQueue() {
  const absl::MutexLock lock(&mutex_);
  stopping_ = true;
}

void TaskQueue::Add(std::function<void()> task) {
  const absl::MutexLock lock(&mutex_);
  tasks_.push_back(std::move(task));
}

int64_t TaskQueue::waiting() const {
  const absl::MutexLock lock(&mutex_);
  return std::ssize(tasks_);
}

bool TaskQueue::IsCurrent() const {
  return std::ranges::count(threads_, std::this_thread::get_id(), &std::jthread::get_id) > 0;
}

void TaskQueue::Work() {
  while (true) {
    std::function<void()> task;
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &TaskQueue::HasTasksOrIsStopping));
      if (tasks_.empty()) return;
      task = std::move(tasks_.front());
      tasks_.pop_front();
    }
    task();
  }
}

std::jthread Repeat(absl::Duration interval, std::function<void()> task) {
  return std::jthread([interval, task = std::move(task)](const std::stop_token& stop) {
    absl::Notification stopped;
    const std::stop_callback on_stop(stop, [&] { stopped.Notify(); });
    while (!stopped.WaitForNotificationWithTimeout(interval)) task();
  });
}

}  // namespace ragtime
