#ifndef RAGTIME_SERVER_CORE_ADMISSION_H_
#define RAGTIME_SERVER_CORE_ADMISSION_H_

#include <deque>
#include <functional>
#include <map>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace ragtime {

// Bounds the memory that requests take, by deciding before a message is read. Its size shows only
// once it has arrived, so only a few are read at a time, and those may overshoot the limit.
// Thread-safe.
class Admission {
 public:
  struct Load {
    int64_t requests = 0;
    int64_t bytes = 0;
  };
  struct Options {
    Load limit;
    int64_t reads = 8;
    // After this long, a read no longer counts, so that stalled clients cannot block the door.
    absl::Duration patience = absl::Milliseconds(500);
  };

  // One request's share, until it is destroyed. It must live until its turn has come.
  class Ticket {
   public:
    explicit Ticket(Admission& admission) : admission_(admission) {}
    Ticket(const Ticket&) = delete;
    ~Ticket();

    // For a message that is at hand. Fails with RESOURCE_EXHAUSTED, or UNAVAILABLE once closed.
    absl::Status Enter();
    // For one that is not: calls `turn`, on any thread, when it may be read or has been refused.
    void AwaitTurn(std::function<void(absl::Status)> turn);
    // Counts what the request holds from now on: its message, or its reply. Ends its turn.
    void Hold(int64_t bytes);
    // Makes room for a reply that will be larger than its message, or fails if there is none. Half
    // of the limit is room for any one reply.
    absl::Status Reserve(int64_t bytes);

   private:
    friend class Admission;
    Admission& admission_;
    bool entered_ = false;
    std::function<void(absl::Status)> on_turn_;
    int64_t turn_ = 0;
    int64_t bytes_ = 0;
  };

  explicit Admission(Options options);
  ~Admission();

  Load load() const;
  // Admits no more, and waits for those inside. Returns how many are left after `timeout`.
  int64_t Close(absl::Duration timeout);

 private:
  absl::Status CheckBytes() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  void StartReads();
  void LapseStalledReads();
  bool Blocked() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return stopping_ || !waiting_.empty(); }
  bool Empty() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return load_.requests == 0; }

  const Options options_;
  mutable absl::Mutex mutex_;
  Load load_ ABSL_GUARDED_BY(mutex_);
  int64_t turns_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Ticket*> waiting_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, absl::Time> reading_ ABSL_GUARDED_BY(mutex_);  // Turn -> when it lapses.
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread timer_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_ADMISSION_H_
