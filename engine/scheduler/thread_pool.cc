#include "engine/scheduler/thread_pool.h"

#include <omp.h>
#include <pthread.h>

#include <chrono>

namespace ragtime {
namespace {

// Longer than the gaps between one run's loops, and than a client's turnaround on loopback.
constexpr std::chrono::microseconds kSpinTime{250};

}  // namespace

struct ThreadPool::Worker::Loop {
  void RunParts() {
    while (true) {
      const int64_t part = next.fetch_add(1, std::memory_order_relaxed);
      if (part >= parts) return;
      body(part);
    }
  }

  const int64_t parts;
  const absl::FunctionRef<void(int64_t)> body;
  std::atomic<int64_t> next = 0;
};

ThreadPool::Worker::Worker(ThreadPool& pool, int64_t arena_bytes)
    : pool_(pool), arena_(arena_bytes) {}

void ThreadPool::Worker::ForParts(int64_t parts, absl::FunctionRef<void(int64_t)> body) {
  if (parts == 1) return body(0);
  Loop loop = {parts, body};
  loop_ = &loop;
  pool_.Notify();
  loop.RunParts();
  // A helper counts itself before it looks, so one that this misses finds no loop.
  loop_ = nullptr;
  while (helpers_ > 0) std::this_thread::yield();
}

void ThreadPool::Worker::Help() {
  if (loop_ == nullptr) return;
  ++helpers_;
  if (Loop* loop = loop_) loop->RunParts();
  --helpers_;
}

ThreadPool::ThreadPool(int threads, int64_t arena_bytes, std::function<bool(Worker&)> work)
    : work_(std::move(work)) {
  for (int i = 0; i < threads; ++i)
    workers_.push_back(std::make_unique<Worker>(*this, arena_bytes));
  host_ = std::thread([this, threads] {
    pthread_setname_np(pthread_self(), "ragtime-worker");
#pragma omp parallel num_threads(threads)
    Serve(*workers_[omp_get_thread_num()]);
  });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  Wake();
  host_.join();
}

void ThreadPool::Wake() {
  ++wakes_;
  Notify();
}

void ThreadPool::Notify() {
  ++events_;
  if (asleep_ == 0) return;
  const absl::MutexLock lock(&mutex_);
  alarm_.SignalAll();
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
    for (const std::unique_ptr<Worker>& other : workers_) other->Help();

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
