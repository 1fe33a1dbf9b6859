#ifndef RAGTIME_SERVER_SEQUENCES_TABLE_H_
#define RAGTIME_SERVER_SEQUENCES_TABLE_H_

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/core/metrics.h"
#include "server/memory/pool.h"
#include "server/sequences/chunk.h"
#include "server/sequences/packed_state.h"

namespace ragtime {

// The sequences that go on across requests. Each has its model's version, its state, and a line of
// chunks, of which only the first may run. The state changes only when a chunk commits, which is
// the last thing that happens before its reply. The class is thread-safe.
//
// A reply can still be lost after that. So a chunk that has a number leaves the state from before
// it in place for kRetryTime, and a chunk with the same number runs from there again.
class SequenceTable {
 public:
  static constexpr Clock::duration kRetryTime = std::chrono::seconds(5);

  class Turn;

  // All sequences together may hold `most_bytes` of the pool.
  SequenceTable(MemoryPool& pool, int64_t most_bytes);
  ~SequenceTable();

  // From now on, a chunk that would leave a new sequence open is refused.
  void StopOpening();
  int64_t open_count() const;
  // Whether no sequence is open, and no chunk is on its way to open one.
  bool IsEmpty() const;

 private:
  // What a sequence's last chunk has left.
  struct Saved {
    bool is_open() const { return state.present(); }

    std::shared_ptr<const Servable> servable;
    std::shared_ptr<ModelMetrics> metrics;
    PackedState state;
    PackedState previous;
    uint64_t chunks = 0;
  };

  // The keys of the sequences that have no chunk, by when each must next be looked at.
  using Timers = std::multimap<Clock::time_point, const std::string*>;

  struct Sequence {
    Saved saved;
    std::list<Turn*> line;
    Clock::time_point idle_since;
    Timers::iterator timer;  // It is valid while the line is empty.
  };
  using Sequences = std::map<std::string, Sequence, std::less<>>;

  Sequences::iterator FindOrAdd(const std::string& model, const Chunk& chunk)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Exchanges what the sequence has saved for `next`, if there is room. Shrinking never fails.
  absl::Status Exchange(Sequence& sequence, Saved& next) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Sets the timer of a sequence whose line is empty, or erases one that holds nothing.
  void Rest(Sequences::iterator entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The loop of `thread_`. It sleeps until the first timer is due.
  void Expire();

  const int64_t most_bytes_;
  MemoryPool::Reservation memory_;
  mutable absl::Mutex mutex_;
  Sequences sequences_ ABSL_GUARDED_BY(mutex_);
  Timers timers_ ABSL_GUARDED_BY(mutex_);
  int64_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t open_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t turns_ ABSL_GUARDED_BY(mutex_) = 0;
  bool opens_more_ ABSL_GUARDED_BY(mutex_) = true;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  Clock::time_point next_look_ ABSL_GUARDED_BY(mutex_) = Clock::time_point::max();
  absl::CondVar timers_changed_;
  std::thread thread_;
};

// One chunk's place in its sequence's line. Apart from Leave, its methods are called in the order
// in which they stand here.
class SequenceTable::Turn {
 public:
  Turn(SequenceTable& table, Chunk chunk) : table_(table), chunk_(std::move(chunk)) {}
  Turn(const Turn&) = delete;
  ~Turn() { Leave(); }

  const Chunk& chunk() const { return chunk_; }

  // Takes the last place in the line, and returns whether that is the first too. Otherwise `then`
  // is called once it is, or once StopWaiting is. The chunk's `memory` is parked meanwhile.
  bool Join(const std::string& model, MemoryPool::Reservation& memory, std::function<void()> then);
  // Any thread may call this, at any time.
  void StopWaiting();

  // Returns the version that the sequence started on, or null if this chunk starts it.
  absl::StatusOr<std::shared_ptr<const Servable>> Begin();
  // The state that the chunk starts from. It is empty for the first.
  State state() const { return state_; }

  // Saves the state that the chunk has led to, or ends the sequence. If this fails or is not
  // called, the sequence stays as it was.
  absl::Status Commit(std::shared_ptr<const Servable> servable,
                      const std::shared_ptr<ModelMetrics>& metrics, State next);
  // Lets the next chunk run.
  void Leave();

 private:
  absl::Status CheckPlace(const Saved& saved) const;

  SequenceTable& table_;
  const Chunk chunk_;
  // The table's lock guards these four.
  bool is_in_line_ = false;
  Sequences::iterator entry_;
  std::list<Turn*>::iterator place_;
  std::function<void()> then_;

  uint64_t chunks_before_ = 0;
  PackedState packed_;
  std::vector<Tensor> state_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_SEQUENCES_TABLE_H_
