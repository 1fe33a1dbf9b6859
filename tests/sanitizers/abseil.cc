// Debian's Abseil is not instrumented, so ThreadSanitizer cannot see what its locks order. These
// definitions take the place of the library's, for gRPC too, and say so around each call of it.

#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "tests/sanitizers/original.h"

namespace {

// Whoever evaluates a condition holds its mutex, but may not have said so yet.
class Announced {
 public:
  Announced(absl::Mutex* mutex, const absl::Condition& condition)
      : mutex_(mutex), inner_(condition) {}
  absl::Condition condition() const { return {this, &Announced::Holds}; }

 private:
  bool Holds() const {
    __tsan_acquire(mutex_);
    const bool holds = inner_.Eval();
    __tsan_release(mutex_);
    return holds;
  }

  absl::Mutex* mutex_;
  const absl::Condition& inner_;
};

// For as long as a call may let go of a mutex.
class Released {
 public:
  explicit Released(absl::Mutex* mutex) : mutex_(mutex) { __tsan_release(mutex_); }
  ~Released() { __tsan_acquire(mutex_); }

 private:
  absl::Mutex* mutex_;
};

}  // namespace

namespace absl {

void Mutex::Lock() {
  static auto* const original = Original<void(Mutex*)>();
  original(this);
  __tsan_acquire(this);
}

bool Mutex::TryLock() {
  static auto* const original = Original<bool(Mutex*)>();
  const bool locked = original(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

void Mutex::Unlock() {
  static auto* const original = Original<void(Mutex*)>();
  __tsan_release(this);
  original(this);
}

void Mutex::ReaderLock() {
  static auto* const original = Original<void(Mutex*)>();
  original(this);
  __tsan_acquire(this);
}

void Mutex::ReaderUnlock() {
  static auto* const original = Original<void(Mutex*)>();
  __tsan_release(this);
  original(this);
}

void Mutex::LockWhen(const Condition& condition) {
  static auto* const original = Original<void(Mutex*, const Condition&)>();
  original(this, Announced(this, condition).condition());
  __tsan_acquire(this);
}

bool Mutex::LockWhenWithDeadline(const Condition& condition, Time deadline) {
  static auto* const original = Original<bool(Mutex*, const Condition&, Time)>();
  const bool holds = original(this, Announced(this, condition).condition(), deadline);
  __tsan_acquire(this);
  return holds;
}

void Mutex::Await(const Condition& condition) {
  static auto* const original = Original<void(Mutex*, const Condition&)>();
  const Released released(this);
  original(this, Announced(this, condition).condition());
}

bool Mutex::AwaitWithDeadline(const Condition& condition, Time deadline) {
  static auto* const original = Original<bool(Mutex*, const Condition&, Time)>();
  const Released released(this);
  return original(this, Announced(this, condition).condition(), deadline);
}

void CondVar::Wait(Mutex* mutex) {
  static auto* const original = Original<void(CondVar*, Mutex*)>();
  const Released released(mutex);
  original(this, mutex);
}

bool CondVar::WaitWithDeadline(Mutex* mutex, Time deadline) {
  static auto* const original = Original<bool(CondVar*, Mutex*, Time)>();
  const Released released(mutex);
  return original(this, mutex, deadline);
}

void Notification::Notify() {
  static auto* const original = Original<void(Notification*)>();
  __tsan_release(this);
  original(this);
}

void Notification::WaitForNotification() const {
  static auto* const original = Original<void(const Notification*)>();
  original(this);
  __tsan_acquire(const_cast<Notification*>(this));
}

}  // namespace absl
