#ifndef RAGTIME_ENGINE_SCHEDULER_THREAD_POOL_H_
#define RAGTIME_ENGINE_SCHEDULER_THREAD_POOL_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/framework/parallel.h"
#include "engine/tensor/arena.h"

namespace ragtime {

// This holds a full minibatch of a BERT-sized model several times over.
inline constexpr int64_t kUsualArenaBytes = 32 << 20;

// A flat pool of OpenMP threads. Each thread does work of its own, or else helps with another's
// loop, or else sleeps: under load no loop is shared, and a lone request gets every core.
class ThreadPool {
 public:
  class Worker;

  // `work` does one piece of work and returns true, or returns false if there is none.
  ThreadPool(int threads, int64_t arena_bytes, std::function<bool(Worker&)> work);
  // Waits until `work` has run dry.
  ~ThreadPool();

  // To be called whenever `work` may have something new to find. It wakes one sleeping thread, and
  // calls away those that are helping.
  void Wake();

  int idle() const { return idle_.load(std::memory_order_relaxed); }

 private:
  void Serve(Worker& worker);
  // Helps others until there may be work.
  void Idle(uint64_t seen);
  // Wakes up to this many sleeping threads.
  void Notify(int threads);

  const std::function<bool(Worker&)> work_;
  std::vector<std::unique_ptr<Worker>> workers_;

  std::atomic<uint64_t> wakes_ = 0;   // Counts calls to Wake.
  std::atomic<uint64_t> events_ = 0;  // Counts those, and loops that were offered.
  std::atomic<int> idle_ = 0;
  std::atomic<int> asleep_ = 0;
  std::atomic<bool> stopping_ = false;
  absl::Mutex mutex_;
  absl::CondVar alarm_;
  std::thread host_;
};

// What one thread works with.
class alignas(Buffer::kAlignment) ThreadPool::Worker {
 public:
  Worker(ThreadPool& pool, int threads, int64_t arena_bytes);

  Arena& arena() { return arena_; }
  ThreadPool& pool() { return pool_; }
  int width() const { return 1 + pool_.idle(); }

  // Runs a loop as Parallel::RunParts does, with the help of idle threads. While it waits for their
  // last parts, it keeps calling `meanwhile`. Neither function may call Share.
  void Share(const Parallel::Split& split, Parallel::Part body,
             absl::FunctionRef<void()> meanwhile);
  // Returns the time that other threads have spent on this one's loops since the last call.
  std::chrono::nanoseconds TakeHelpersTime() {
    return std::chrono::nanoseconds(helpers_time_.exchange(0));
  }

 private:
  friend class ThreadPool;
  struct Loop;

  // Called by other threads. Runs what is left of this worker's loop, if it has one, until
  // the pool's count of wakes is no longer `seen`.
  void Help(uint64_t seen);

  ThreadPool& pool_;
  Arena arena_;
  std::atomic<Loop*> loop_ = nullptr;
  std::atomic<int> helpers_ = 0;                  // Threads that may be looking at the loop.
  std::vector<std::atomic<bool>> numbers_taken_;  // The thread numbers that helpers hold.
  std::atomic<int64_t> helpers_time_ = 0;         // In nanoseconds.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_THREAD_POOL_H_
