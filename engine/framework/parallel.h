// How an operator shares its loops among threads, and lets the scheduler interrupt them.

#ifndef RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_
#define RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace ragtime {

// Shares a loop with whichever threads are idle. A long loop is cut into parts of a few
// milliseconds, with a checkpoint before each. This base class runs every loop to its end, on the
// calling thread.
class Parallel {
 public:
  // The unit of cost is one element read or written. This many multiply-adds cost one unit.
  static constexpr int64_t kMultiplyAddsPerElement = 16;

  // A loop of `count` iterations, cut into `parts` ranges for up to `threads` threads.
  struct Split {
    // Returns the same loop in small parts, so that no thread waits long for another's last.
    Split Finer() const;

    int64_t count;
    int64_t parts;
    int threads;
  };

  virtual ~Parallel() = default;

  // How many threads could work on a loop now, the caller included.
  virtual int width() const { return 1; }

  // Having more parts than threads balances the load. A loop that pays for each cut asks for fewer.
  Split Divide(int64_t count, int64_t cost_of_each, int64_t parts_per_thread = 4) const;

  // Call `body` on ranges that cover [0, count), unless the computation is stopped first. `thread`
  // is below split.threads, and no two calls have the same one at once, so it can index scratch
  // space. A loop inside `body` must use a Serial.
  void For(const Split& split,
           absl::FunctionRef<void(int thread, int64_t begin, int64_t end)> body);
  void For(int64_t count, int64_t cost_of_each,
           absl::FunctionRef<void(int64_t begin, int64_t end)> body);

  // Lets waiting requests run, and returns whether the computation should go on. If it should not,
  // an operator may return at once, with any status, since its outputs will be thrown away. It must
  // never take an index or a size from what a stopped loop wrote. Thread-safe.
  bool Checkpoint() {
    Pause();
    return !stopped();
  }

  // These are the two halves of a checkpoint. Once a computation has been stopped, it stays so.
  virtual void Pause() {}
  virtual bool stopped() const { return false; }

  // Calls `body` for each of the parts, until a call returns false. Operators use For.
  using Part = absl::FunctionRef<bool(int thread, int64_t part)>;
  virtual void RunParts(const Split& split, Part body);
};

// Runs loops in order on the calling thread, with the checkpoints of `outer`.
class Serial final : public Parallel {
 public:
  explicit Serial(Parallel& outer) : outer_(outer) {}

  void Pause() override { outer_.Pause(); }
  bool stopped() const override { return outer_.stopped(); }

 private:
  Parallel& outer_;
};

// Spaces out the checkpoints of a loop that does not go through For. For one thread.
class Pacer {
 public:
  explicit Pacer(Parallel& parallel) : parallel_(parallel) {}

  // Counts an iteration of this cost, and returns whether to run it.
  bool Continue(int64_t cost) {
    spent_ += cost + 1;
    if (spent_ < kCostBetweenCheckpoints) return true;
    if (!parallel_.Checkpoint()) return false;
    spent_ = 0;
    return true;
  }

 private:
  static constexpr int64_t kCostBetweenCheckpoints = 64 << 10;

  Parallel& parallel_;
  int64_t spent_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_PARALLEL_H_
