#include "engine/scheduler/thread_pool.h"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>

namespace ragtime {
namespace {

using std::chrono::steady_clock;

// Longer than the gaps between one run's loops, and than a client's turnaround on loopback.
constexpr std::chrono::microseconds kSpinTime{250};

// Empties `slot`, and returns what it held. Many threads poll, so an empty slot is only read.
template <typename T>
T Take(std::atomic<T>& slot) {
  return slot != T() ? slot.exchange(T()) : T();
}

}  // namespace

// Each thread starts on a range of its own, and then helps with the others' ranges. So it mostly
// runs neighbouring parts, which prefetch for each other, and in successive loops it gets the same
// rows, which are still in its cache.
struct ThreadPool::Worker::Loop {
  // Returns false if there was no part left to run.
  bool RunPart(int thread) const {
    for (size_t i = 0; i < ranges.size(); ++i) {
      Range& range = ranges[(thread + i) % ranges.size()];
      if (!range.has_parts()) continue;
      const int64_t part = range.next.fetch_add(1, std::memory_order_relaxed);
      if (part < range.end) return body(thread, part);
    }
    return false;
  }

  const absl::Span<Range> ranges;
  const Parallel::Part body;
  std::atomic<int64_t>& helpers_time;
};

ThreadPool::Worker::Worker(ThreadPool& pool, int number, int threads, int64_t arena_bytes)
    : pool_(pool), number_(number), arena_(arena_bytes), seats_(threads - 1), ranges_(threads) {
  for (int i = 0; i < threads - 1; ++i) seats_[i].thread = i + 1;
}

int ThreadPool::Worker::width() const {
  const int threads = static_cast<int>(pool_.workers_.size());
  const int busy = std::max(threads - pool_.idle(), 1);
  return (threads + busy - 1) / busy;
}

void ThreadPool::Worker::Share(const Parallel::Split& split, Parallel::Part body,
                               absl::FunctionRef<void()> meanwhile) {
  const int64_t threads = std::min<int64_t>(split.threads, std::ssize(ranges_));
  Loop loop = {absl::MakeSpan(ranges_).first(threads), body, helpers_time_};
  for (int64_t thread = 0, begin = 0; thread < threads; begin = ranges_[thread++].end) {
    ranges_[thread].next.store(begin, std::memory_order_relaxed);
    ranges_[thread].end = begin + (split.parts - begin) / (threads - thread);
  }
  const absl::Span<Seat> seats = absl::MakeSpan(seats_).first(threads - 1);
  // A seat is offered again before each part, since its helper may have been called away.
  do {
    Invite(loop, seats);
  } while (loop.RunPart(/*thread=*/0));

  for (Seat& seat : seats) Withdraw(seat);
  for (const Seat& seat : seats) {
    while (seat.helper != nullptr) {
      meanwhile();
      std::this_thread::yield();
    }
  }
}

void ThreadPool::Worker::Invite(Loop& loop, absl::Span<Seat> seats) {
  for (Seat& seat : seats) {
    if (seat.helper != nullptr) continue;
    if (!loop.ranges[seat.thread].has_parts()) continue;
    Worker* const helper = pool_.Claim();
    if (helper == nullptr) return;
    seat.loop = &loop;
    seat.helper = helper;
    helper->invitation_ = &seat;
    pool_.Rouse(helper->number_);
  }
}

void ThreadPool::Worker::Withdraw(Seat& seat) {
  Worker* const helper = seat.helper;
  Seat* expected = &seat;
  if (helper == nullptr || !helper->invitation_.compare_exchange_strong(expected, nullptr)) return;
  pool_.available_.Add(helper->number_);
  seat.helper = nullptr;
}

bool ThreadPool::Worker::Help(Seat& seat) {
  const steady_clock::time_point start = steady_clock::now();
  bool is_called_away = Take(pool_.has_work_);
  while (!is_called_away && seat.loop->RunPart(seat.thread)) is_called_away = Take(pool_.has_work_);
  seat.loop->helpers_time += (steady_clock::now() - start) / std::chrono::nanoseconds(1);

  // The seat is left last, so that the owner's next loop finds this thread available.
  if (!is_called_away) pool_.available_.Add(number_);
  seat.helper = nullptr;
  return !is_called_away;
}

ThreadPool::ThreadPool(int threads, int64_t arena_bytes, Work work)
    : work_(std::move(work)), available_(threads), asleep_(threads) {
  for (int i = 0; i < threads; ++i)
    workers_.push_back(std::make_unique<Worker>(*this, i, threads, arena_bytes));
  host_ = std::thread([this, threads] {
    pthread_setname_np(pthread_self(), "ragtime-worker");
#pragma omp parallel num_threads(threads)
    Serve(*workers_[omp_get_thread_num()]);
  });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  for (const std::unique_ptr<Worker>& worker : workers_) Rouse(worker->number_);
  host_.join();
}

// An idle thread reads the flag before it sleeps, and before each part of a loop.
void ThreadPool::Wake() {
  has_work_ = true;
  if (!available_.First(/*except=*/&asleep_)) RouseAny();
}

// The threads that are awake may only be between two loops, so this rouses one in any case.
void ThreadPool::WakeSpare() {
  has_spare_work_ = true;
  RouseAny();
}

void ThreadPool::Serve(Worker& worker) {
  Reason reason = Reason::kWork;
  while (true) {
    const bool last_look = stopping_;
    Take(has_work_);
    if (work_(worker, std::exchange(reason, Reason::kWork) == Reason::kSpareWork)) continue;
    if (last_look) return;
    available_.Add(worker.number_);
    ++idle_;
    reason = Idle(worker);
    --idle_;
  }
}

ThreadPool::Reason ThreadPool::Idle(Worker& worker) {
  if (!std::exchange(worker.spins_, true)) Sleep(worker);
  steady_clock::time_point bedtime = steady_clock::now() + kSpinTime;
  while (true) {
    if (Worker::Seat* const seat = Take(worker.invitation_)) {
      if (!worker.Help(*seat)) return Reason::kWork;
      bedtime = steady_clock::now() + kSpinTime;
    } else if (stopping_ || Take(has_work_)) {
      if (available_.Remove(worker.number_)) return Reason::kWork;
      Wake();  // A loop has just claimed this thread, so the work is passed on.
      std::this_thread::yield();
    } else if (steady_clock::now() < bedtime) {
      std::this_thread::yield();  // This leaves the core to threads that have requests to deliver.
    } else if (Take(has_spare_work_)) {
      if (available_.Remove(worker.number_)) return Reason::kSpareWork;
      WakeSpare();
    } else {
      Sleep(worker);
      bedtime = steady_clock::now() + kSpinTime;
    }
  }
}

// Others leave their news and then look for sleepers, and a sleeper does the reverse, so one of the
// two sees the other.
void ThreadPool::Sleep(Worker& worker) {
  const absl::MutexLock lock(&worker.mutex_);
  asleep_.Add(worker.number_);
  if (worker.invitation_ != nullptr || has_work_ || has_spare_work_ || stopping_) {
    asleep_.Remove(worker.number_);
  }
  while (asleep_.Has(worker.number_)) worker.alarm_.Wait(&worker.mutex_);
}

bool ThreadPool::Rouse(int thread) {
  if (!asleep_.Has(thread) || !asleep_.Remove(thread)) return false;
  const absl::MutexLock lock(&workers_[thread]->mutex_);
  workers_[thread]->alarm_.Signal();
  return true;
}

void ThreadPool::RouseAny() {
  while (const std::optional<int> thread = asleep_.First()) {
    if (Rouse(*thread)) return;
  }
}

// Low numbers go first, so that a light load keeps to a few threads, whose caches stay warm.
ThreadPool::Worker* ThreadPool::Claim() {
  while (true) {
    std::optional<int> thread = available_.First(/*except=*/&asleep_);
    if (!thread) thread = available_.First();
    if (!thread) return nullptr;
    if (available_.Remove(*thread)) return workers_[*thread].get();
  }
}

}  // namespace ragtime
