#ifndef SERVER_ADMISSION_H_
#define SERVER_ADMISSION_H_

#include <deque>
#include <functional>
#include <map>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace ragtime {

// Bounds the memory that requests take, by deciding before a call's message is read. A message's
// size shows only once it has arrived, so only a few are read at a time. Thread-safe.
class Admission {
 public:
  struct Limits {
    int64_t calls = 4096;
    int64_t bytes = int64_t{1} << 30;  // Of messages that are read but not yet answered.
    int64_t reads = 8;
    // After this long, a read no longer counts, so that stalled clients cannot block the door.
    absl::Duration patience = absl::Milliseconds(500);
  };

  // A call's state. It stays in place from Enter to Leave.
  class Ticket {
    friend class Admission;
    std::function<void()> read_;
    int64_t turn_ = 0;
    int64_t bytes_ = 0;
  };

  explicit Admission(Limits limits);
  ~Admission();

  // Fails with RESOURCE_EXHAUSTED, or else calls `read` once it is this call's turn, on any thread.
  absl::Status Enter(Ticket& ticket, std::function<void()> read);
  // To be called when that read ends, even if it failed. Fails if the message cannot be kept.
  absl::Status Received(Ticket& ticket, int64_t bytes);
  // For each call that entered.
  void Leave(const Ticket& ticket);

 private:
  void StartReads();
  void LapseStalledReads();
  bool Blocked() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return stopping_ || !waiting_.empty(); }

  const Limits limits_;
  absl::Mutex mutex_;
  int64_t calls_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t turns_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Ticket*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, absl::Time> reading_ ABSL_GUARDED_BY(mutex_);  // Turn -> when it lapses.
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread timer_;
};

}  // namespace ragtime

#endif  // SERVER_ADMISSION_H_
