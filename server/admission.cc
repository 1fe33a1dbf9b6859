#include "server/admission.h"

#include "absl/time/clock.h"
#include "base/status.h"

namespace ragtime {

Admission::Admission(Limits limits) : limits_(limits), timer_([this] { LapseStalledReads(); }) {}

Admission::~Admission() {
  {
    const absl::MutexLock lock(&mutex_);
    stopping_ = true;
  }
  timer_.join();
}

absl::Status Admission::Enter(Ticket& ticket, std::function<void()> read) {
  {
    const absl::MutexLock lock(&mutex_);
    if (calls_ >= limits_.calls) return Exhausted("the server is full: it has {} requests", calls_);
    if (bytes_ >= limits_.bytes) return Exhausted("the server is full: it holds {} bytes", bytes_);
    ++calls_;
    ticket.read_ = std::move(read);
    waiting_.push_back(&ticket);
  }
  StartReads();
  return absl::OkStatus();
}

absl::Status Admission::Received(Ticket& ticket, int64_t bytes) {
  absl::Status status;
  {
    const absl::MutexLock lock(&mutex_);
    reading_.erase(ticket.turn_);
    if (bytes_ + bytes > limits_.bytes) {
      status = Exhausted("the server is full: it holds {} bytes, and has no room for {} more",
                         bytes_, bytes);
    } else {
      bytes_ += ticket.bytes_ = bytes;
    }
  }
  StartReads();
  return status;
}

void Admission::Leave(const Ticket& ticket) {
  const absl::MutexLock lock(&mutex_);
  --calls_;
  bytes_ -= ticket.bytes_;
}

void Admission::StartReads() {
  while (true) {
    absl::ReleasableMutexLock lock(&mutex_);
    if (waiting_.empty() || std::ssize(reading_) >= limits_.reads) return;
    Ticket& ticket = *waiting_.front();
    waiting_.pop_front();
    ticket.turn_ = ++turns_;
    reading_[ticket.turn_] = absl::Now() + limits_.patience;
    const std::function<void()> read = std::move(ticket.read_);
    lock.Release();
    read();
  }
}

void Admission::LapseStalledReads() {
  while (true) {
    {
      const absl::MutexLock lock(&mutex_, absl::Condition(this, &Admission::Blocked));
      if (!reading_.empty()) {
        const auto [turn, lapse] = *reading_.begin();
        mutex_.AwaitWithDeadline(absl::Condition(&stopping_), lapse);
        reading_.erase(turn);
      }
      if (stopping_) return;
    }
    StartReads();
  }
}

}  // namespace ragtime
