#ifndef RAGTIME_ENGINE_SCHEDULER_THREAD_POOL_H_
#define RAGTIME_ENGINE_SCHEDULER_THREAD_POOL_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "engine/framework/parallel.h"
#include "engine/scheduler/thread_set.h"
#include "engine/tensor/arena.h"

namespace ragtime {

// This holds a full minibatch of a BERT-sized model several times over.
inline constexpr int64_t kUsualArenaBytes = 32 << 20;

// A flat pool of OpenMP threads. Each thread does work of its own, or else helps with another's
// loop, or else sleeps: under load no loop is shared, and a lone request gets every core.
//
// Nothing is broadcast. New work goes to one thread, and a loop invites as many as it can use, so
// neither costs more in a larger pool. Threads that are awake are asked first, and the rest stay
// asleep.
class ThreadPool {
 public:
  class Worker;

  // `work` does one piece of work and returns true, or returns false if there is none. A thread is
  // spare if no loop has asked for its help for a while, so that it would otherwise sleep.
  using Work = std::function<bool(Worker&, bool is_spare)>;

  ThreadPool(int threads, int64_t arena_bytes, Work work);
  // Waits until `work` has run dry.
  ~ThreadPool();

  // To be called whenever `work` may have something new to find. One thread then looks for it, even
  // if that thread must leave a loop that it was helping with.
  void Wake();
  // The same, for work that only a spare thread should take.
  void WakeSpare();

  // How many threads have no work of their own.
  int idle() const { return idle_.load(std::memory_order_relaxed); }

 private:
  enum class Reason { kWork, kSpareWork };

  void Serve(Worker& worker);
  // Helps with the loops that it is invited to, until it should look for work.
  Reason Idle(Worker& worker);
  void Sleep(Worker& worker);
  // Ends the thread's sleep. Returns false if it was not asleep.
  bool Rouse(int thread);
  void RouseAny();
  // Takes a thread out of `available_`, or returns null if there is none.
  Worker* Claim();

  const Work work_;
  std::vector<std::unique_ptr<Worker>> workers_;

  // The idle threads that are not helping. Whoever takes a thread out decides what it does next.
  ThreadSet available_;
  ThreadSet asleep_;
  // The thread that clears one of these two flags looks for work afterwards.
  std::atomic<bool> has_work_ = false;
  std::atomic<bool> has_spare_work_ = false;
  std::atomic<int> idle_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread host_;
};

// What one thread works with.
class alignas(Buffer::kAlignment) ThreadPool::Worker {
 public:
  Worker(ThreadPool& pool, int number, int threads, int64_t arena_bytes);

  Arena& arena() { return arena_; }
  ThreadPool& pool() { return pool_; }
  // This thread, and its share of the idle ones. The threads that have work get equal shares.
  int width() const;

  // Says whether the thread spins for a while, when it next runs out of work, before it sleeps.
  void set_spins(bool spins) { spins_ = spins; }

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

  // The parts of this worker's loop that one thread runs first.
  struct alignas(Buffer::kAlignment) Range {
    bool has_parts() const { return next.load(std::memory_order_relaxed) < end; }

    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  // A place for one helper in this worker's loop.
  struct Seat {
    Loop* loop = nullptr;
    int thread = 0;                         // The number that the loop's body is given.
    std::atomic<Worker*> helper = nullptr;  // It has been invited, and has not left.
  };

  // Invites a thread to each empty seat, for as long as threads are available.
  void Invite(Loop& loop, absl::Span<Seat> seats);
  // Takes back the seat's invitation, unless it has been accepted.
  void Withdraw(Seat& seat);
  // Runs parts of another worker's loop. Returns false if it left to look for work, and is
  // otherwise available again.
  bool Help(Seat& seat);

  ThreadPool& pool_;
  const int number_;
  Arena arena_;
  bool spins_ = true;
  std::vector<Seat> seats_;                // There is one for each other thread.
  std::vector<Range> ranges_;              // There is one for each thread.
  std::atomic<int64_t> helpers_time_ = 0;  // In nanoseconds.
  std::atomic<Seat*> invitation_ = nullptr;
  absl::Mutex mutex_;  // These two are only for sleeping.
  absl::CondVar alarm_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_THREAD_POOL_H_
