#ifndef RAGTIME_SERVER_MEMORY_POOL_H_
#define RAGTIME_SERVER_MEMORY_POOL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <thread>

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace ragtime {

// The memory that weights, open sequences and requests share. Each reserves its bytes before it
// allocates them.
//
// A small reservation is granted or refused at once, and a sixteenth of the pool is kept for those.
// A large one that does not fit waits in a line, where the oldest goes first. Those in the line may
// already hold memory, such as their inputs, which is then stuck. If that is what the oldest lacks,
// the youngest are refused, so the line always moves. The class is thread-safe.
class MemoryPool {
 public:
  static constexpr int64_t kSmallBytes = 4 << 20;

  struct Options {
    int64_t capacity;
    // Large requests wait while other large ones have reserved this much. That leaves the rest of
    // the pool for the tensors of the requests that are running.
    int64_t queue_bytes;
    // The first in line is refused once it has been first for this long.
    absl::Duration patience = absl::Minutes(1);
    // Whenever `churn_bytes` have been taken or given back, the pool's thread calls `on_churn` with
    // the bytes that requests hold.
    int64_t churn_bytes = INT64_MAX;
    std::function<void(int64_t)> on_churn;
    // The pool's thread calls this with the bytes that the first in line lacks. It frees what it
    // can of the reservations for caches, and returns whether that was anything.
    std::function<bool(int64_t)> reclaim;
  };

  // What a request reserves ahead.
  struct Need {
    int64_t total() const { return data + tensors; }

    int64_t data = 0;     // For its message, its decoded inputs or its reply.
    int64_t tensors = 0;  // For its results, and for what it computes on the way to them.
  };

  struct Usage {
    int64_t held = 0;          // Everything.
    int64_t held_large = 0;    // The part that all but small requests hold.
    int64_t weights = 0;       // The part that weights hold.
    int64_t state = 0;         // The part that open sequences hold.
    int64_t cache = 0;         // The part that the prefix cache holds.
    int64_t queued_small = 0;  // The needs of small requests.
    int64_t stuck_small = 0;   // The part of those that is in the line, or parked.
    int64_t queued_large = 0;  // The needs of large requests that are neither.
    int64_t stuck_large = 0;   // The needs of the other large requests.
    int64_t wanted = 0;        // What all those in the line are waiting for.
  };

  class Reservation;

  explicit MemoryPool(Options options);
  ~MemoryPool() { StopThread(); }

  // After this, the line no longer moves.
  void StopThread();

  const Options& options() const { return options_; }
  Usage usage() const;

  // Returns how much a request could hold if the server had no other.
  int64_t MostForOneRequest() const;

  // Whether anyone is waiting for room, or was refused for lack of it within the last two seconds.
  bool IsContended() const;
  // Counts a refusal that was made elsewhere.
  void NoteRefusal();

 private:
  using Callback = std::function<void(const absl::Status&)>;

  // The loop of `thread_`.
  void Work();
  // Returns how many bytes must be freed before the first in line fits.
  int64_t Shortfall() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Takes one reservation out of the line, if any can be decided, and calls it back.
  bool AdvanceLine() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the youngest in the line that holds much, or else that holds anything, or else the
  // first.
  Reservation* ChooseVictim() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status RefuseAsBusy(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int64_t large_capacity() const { return options_.capacity - options_.capacity / 16; }

  const Options options_;
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  Usage usage_ ABSL_GUARDED_BY(mutex_);
  std::map<int64_t, Reservation*> line_ ABSL_GUARDED_BY(mutex_);  // By serial number.
  int64_t last_serial_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t churn_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time first_expires_ ABSL_GUARDED_BY(mutex_);  // When the first in line is refused.
  absl::Time last_refusal_ ABSL_GUARDED_BY(mutex_) = absl::InfinitePast();
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

// The memory of one request, of all weights, or of all open sequences. It holds its Need, or more
// if its tensors have outgrown that. All failures are RESOURCE_EXHAUSTED, and say whether the
// server is busy or the need is too large. The class is thread-safe.
class MemoryPool::Reservation {
 public:
  // Weights go to the front of the line. State never waits, and nothing counts on its being freed.
  // A cache never waits either, but gives way to the line.
  enum class For { kRequest, kWeights, kState, kCache };
  // A need is refused as busy if it is small and does not fit, or if it is a request's first large
  // one and the line is long. A request that cannot be refused cheaply may choose to wait even
  // then.
  enum class IfBusy { kRefuse, kWait };

  explicit Reservation(MemoryPool& pool, For purpose = For::kRequest);
  Reservation(const Reservation&) = delete;
  ~Reservation();

  // Changes the need, and then calls `then`: at once if possible, and otherwise on the pool's
  // thread. It also waits for `spare` more bytes of tensors, or for as many as it could ever get.
  // The reservation must live until that call, and can wait for one need at a time.
  void Await(Need need, int64_t spare, IfBusy if_busy, Callback then);
  // Changes the need if Await would do so at once, and returns whether it did.
  bool TryInTurn(Need need, int64_t spare);
  // Fails the present wait, and all later ones.
  void Cancel(const absl::Status& reason);
  // Changes the need if the pool has room now, whoever is waiting. Shrinking never fails.
  absl::Status Try(Need need);

  // Counts tensors as they are allocated and freed. Past the need, they take what is free.
  absl::Status AddTensors(int64_t bytes);
  void RemoveTensors(int64_t bytes);

  // Returns the need's total, or that of the need that it is waiting for.
  int64_t needed_bytes() const;
  // Says whether the memory stays held until another request has finished, as that of a stream's
  // reply does when an earlier one is missing. That other request must not wait for it.
  void Park(bool is_parked);

 private:
  friend class MemoryPool;

  struct State {
    int64_t held() const { return need.data + std::max(need.tensors, tensors); }

    Need need;
    int64_t tensors = 0;
  };

  // All these need the pool's lock.
  bool IsStuck() const { return then_ != nullptr || is_parked_; }
  absl::Status CheckPossible(int64_t bytes) const;
  // Returns how much it could hold once all other memory had been freed, except what is stuck.
  int64_t Reachable() const;
  Need WithSpare(Need need, int64_t spare) const;
  bool Fits(const State& next) const;
  bool HasRoomInQueue(Need need) const;
  bool MayTakeNow(const State& next) const;
  absl::Status Change(const State& next);
  void Count(int sign);
  void JoinLine(Need need, int64_t spare, Callback then);
  Callback LeaveLine();

  MemoryPool& pool_;
  const For purpose_;
  // The pool's lock guards the rest.
  int64_t serial_ = 0;
  State state_;
  Need wanted_;
  int64_t spare_ = 0;
  int64_t counted_want_ = 0;  // The total of those two, as far as it was reachable at first.
  bool is_parked_ = false;
  Callback then_;  // It is set while the reservation is in the line.
  absl::Status cancelled_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_MEMORY_POOL_H_
