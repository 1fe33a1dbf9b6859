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

// Admission control: it bounds the number of requests and their memory, by deciding before a
// message is read. A message's size is known only once it has arrived. So calls take turns to read,
// a few at a time, and only those few can overshoot the limit. The class is thread-safe.
class Admission {
 public:
  struct Load {
    int64_t requests = 0;
    int64_t bytes = 0;
  };
  struct Options {
    Load limit;
    int64_t max_reads = 8;  // How many messages are read at a time.
    // After this long, a read goes on but gives up its turn, so that stalled clients cannot block
    // other calls.
    absl::Duration read_timeout = absl::Milliseconds(500);
  };

  // Counts one request against the limits, until the ticket is destroyed. After AwaitTurn, the
  // ticket must live until its callback has been called.
  class Ticket {
   public:
    explicit Ticket(Admission& admission) : admission_(admission) {}
    Ticket(const Ticket&) = delete;
    ~Ticket();

    // Admits a request whose message has been read already. It fails with RESOURCE_EXHAUSTED, or
    // with UNAVAILABLE after Close.
    absl::Status Enter();
    // Admits a request whose message has not been read. It calls `turn`, on any thread, with OK
    // when the message may be read, or else with the refusal.
    void AwaitTurn(std::function<void(absl::Status)> turn);
    // Sets how many bytes the request holds, in its message or its reply. This ends its turn.
    void Hold(int64_t bytes);
    // Makes room for a reply that will be larger than its message, or fails if there is none. A
    // reply of any size is accepted while half of the limit is free.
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
  // Refuses new requests, and waits for the admitted ones. Returns how many are left after
  // `timeout`.
  int64_t Close(absl::Duration timeout);

 private:
  absl::Status CheckBytes() const ABSL_SHARED_LOCKS_REQUIRED(mutex_);
  // Gives the free turns to the tickets that have waited longest.
  void StartReads();
  // The loop of `timer_`.
  void ExpireStalledReads();
  bool HasWaitersOrIsStopping() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return stopping_ || !waiting_.empty();
  }
  bool Empty() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return load_.requests == 0; }

  const Options options_;
  mutable absl::Mutex mutex_;
  Load load_ ABSL_GUARDED_BY(mutex_);
  int64_t turns_ ABSL_GUARDED_BY(mutex_) = 0;
  std::deque<Ticket*> waiting_ ABSL_GUARDED_BY(mutex_);
  // This maps the number of each turn that is under way to the time when it expires.
  std::map<int64_t, absl::Time> reading_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread timer_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_CORE_ADMISSION_H_
