#include "engine/scheduler/thread_pool.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>

namespace ragtime {
namespace {

// Longer than the gaps between one run's loops, and than a client's turnaround on loopback.
constexpr std::chrono::microseconds kSpinTime{250};

}  // namespace

struct ThreadPool::Worker::Loop {
  // Returns false if there was no part left to run.
  bool RunPart(int thread) {
    const int64_t part = next.fetch_add(1, std::memory_order_relaxed);
    return part < split.parts && body(thread, part);
  }

  const Parallel::Split split;
  const Parallel::Part body;
  std::atomic<int64_t> next = 0;
};

ThreadPool::Worker::Worker(ThreadPool& pool, int threads, int64_t arena_bytes)
    : pool_(pool), arena_(arena_bytes), numbers_taken_(threads) {}

void ThreadPool::Worker::Share(const Parallel::Split& split, Parallel::Part body,
                               absl::FunctionRef<void()> meanwhile) {
  Loop loop = {split, body};
  loop_ = &loop;
  const int awake = pool_.idle() - pool_.asleep_;
  pool_.Notify(split.threads - 1 - awake);
  while (loop.RunPart(/*thread=*/0)) {
  }
  // A helper counts itself before it looks, so one that this misses finds no loop.
  loop_ = nullptr;
  while (helpers_ > 0) {
    meanwhile();
    std::this_thread::yield();
  }
}

void ThreadPool::Worker::Help(uint64_t seen) {
  if (loop_ == nullptr) return;
  ++helpers_;
  Loop* const loop = loop_;
  const int threads =
      loop != nullptr ? std::min<int>(loop->split.threads, numbers_taken_.size()) : 0;
  int thread = 1;
  while (thread < threads && numbers_taken_[thread].exchange(true)) ++thread;
  if (thread < threads) {
    const auto start = std::chrono::steady_clock::now();
    while (pool_.wakes_ == seen && loop->RunPart(thread)) {
    }
    const std::chrono::nanoseconds spent = std::chrono::steady_clock::now() - start;
    helpers_time_ += spent.count();
    numbers_taken_[thread] = false;
  }
  --helpers_;
}

ThreadPool::ThreadPool(int threads, int64_t arena_bytes, std::function<bool(Worker&)> work)
    : work_(std::move(work)) {
  for (int i = 0; i < threads; ++i)
    workers_.push_back(std::make_unique<Worker>(*this, threads, arena_bytes));
  host_ = std::thread([this, threads] {
    pthread_setname_np(pthread_self(), "ragtime-worker");
#pragma omp parallel num_threads(threads)
    Serve(*workers_[omp_get_thread_num()]);
  });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++wakes_;
  Notify(static_cast<int>(workers_.size()));
  host_.join();
}

void ThreadPool::Wake() {
  ++wakes_;
  Notify(1);
}

void ThreadPool::Notify(int threads) {
  ++events_;
  if (threads <= 0 || asleep_ == 0) return;
  const absl::MutexLock lock(&mutex_);
  for (int i = 0; i < threads; ++i) alarm_.Signal();
}

void ThreadPool::Serve(Worker& worker) {
  while (true) {
    const uint64_t seen = wakes_;
    const bool last_look = stopping_;
    if (work_(worker)) continue;
    if (last_look) return;
    ++idle_;
    Idle(seen);
    --idle_;
  }
}

void ThreadPool::Idle(uint64_t seen) {
  while (true) {
    const uint64_t event = events_;
    if (wakes_ != seen) return;
    for (const std::unique_ptr<Worker>& other : workers_) other->Help(seen);

    // Yielding leaves the core to threads that have requests to deliver.
    const auto bedtime = std::chrono::steady_clock::now() + kSpinTime;
    while (events_ == event && std::chrono::steady_clock::now() < bedtime) {
      std::this_thread::yield();
    }
    if (events_ != event) continue;
    const absl::MutexLock lock(&mutex_);
    ++asleep_;
    while (events_ == event) alarm_.Wait(&mutex_);
    --asleep_;
  }
}

}  // namespace ragtime
