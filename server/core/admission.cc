#include "server/core/admission.h"

#include "absl/time/clock.h"
#include "base/status.h"

namespace ragtime {

Admission::Ticket::~Ticket() {
  if (!entered_) return;
  Hold(0);
  const absl::MutexLock lock(&admission_.mutex_);
  --admission_.load_.requests;
}

absl::Status Admission::Ticket::Enter() {
  const absl::MutexLock lock(&admission_.mutex_);
  if (admission_.closed_) return absl::UnavailableError("the server is stopping");
  if (admission_.load_.requests >= admission_.options_.limit.requests) {
    return Exhausted("the server is full: it has {} requests", admission_.load_.requests);
  }
  RAGTIME_RETURN_IF_ERROR(admission_.CheckBytes());
  ++admission_.load_.requests;
  entered_ = true;
  return absl::OkStatus();
}

void Admission::Ticket::AwaitTurn(std::function<void(absl::Status)> turn) {
  if (absl::Status refusal = Enter(); !refusal.ok()) {
    turn(std::move(refusal));
    return;
  }
  // Once this ticket is in the queue, another thread may finish its call and destroy it.
  Admission& admission = admission_;
  {
    const absl::MutexLock lock(&admission.mutex_);
    on_turn_ = std::move(turn);
    admission.waiting_.push_back(this);
  }
  admission.StartReads();
}

void Admission::Ticket::Hold(int64_t bytes) {
  {
    const absl::MutexLock lock(&admission_.mutex_);
    if (entered_) {
      admission_.load_.bytes += bytes - bytes_;
      bytes_ = bytes;
    }
    const bool had_turn = admission_.reading_.erase(turn_) > 0;
    if (!had_turn) return;
  }
  admission_.StartReads();
}

absl::Status Admission::Ticket::Reserve(int64_t bytes) {
  const absl::MutexLock lock(&admission_.mutex_);
  if (bytes <= bytes_) return absl::OkStatus();
  const int64_t limit = admission_.options_.limit.bytes;
  const int64_t others = admission_.load_.bytes - bytes_;
  if (others + std::min(bytes, limit / 2) > limit) {
    return Exhausted("the server is too full for a reply of {} bytes: its requests hold {}", bytes,
                     others);
  }
  admission_.load_.bytes = others + bytes;
  bytes_ = bytes;
  return absl::OkStatus();
}

Admission::Admission(Options options)
    : options_(options), timer_([this] { ExpireStalledReads(); }) {}

Admission::~Admission() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  timer_.join();
}

Admission::Load Admission::load() const {
  const absl::MutexLock lock(&mutex_);
  return load_;
}

int64_t Admission::Close(absl::Duration timeout) {
  const absl::MutexLock lock(&mutex_);
  closed_ = true;
  mutex_.AwaitWithTimeout(absl::Condition(this, &Admission::Empty), timeout);
  return load_.requests;
}

absl::Status Admission::CheckBytes() const {
  if (load_.bytes < options_.limit.bytes) return absl::OkStatus();
  return Exhausted("the server is full: its requests hold {} bytes", load_.bytes);
}

void Admission::StartReads() {
  while (true) {
    absl::ReleasableMutexLock lock(&mutex_);
    if (waiting_.empty() || std::ssize(reading_) >= options_.max_reads) return;
    Ticket& ticket = *waiting_.front();
    waiting_.pop_front();
    absl::Status room = CheckBytes();
    if (room.ok()) {
      ticket.turn_ = ++turns_;
      reading_[ticket.turn_] = absl::Now() + options_.read_timeout;
    }
    const auto turn = std::move(ticket.on_turn_);
    lock.Release();
    turn(std::move(room));
  }
}

void Admission::ExpireStalledReads() {
  while (true) {
    {
      const absl::MutexLock lock(&mutex_,
                                 absl::Condition(this, &Admission::HasWaitersOrIsStopping));
      if (!reading_.empty()) {
        const auto [turn, expiry] = *reading_.begin();
        mutex_.AwaitWithDeadline(absl::Condition(&stopping_), expiry);
        reading_.erase(turn);
      }
      if (stopping_) return;
    }
    StartReads();
  }
}

}  // namespace ragtime
