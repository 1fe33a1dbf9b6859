// Times the steps of one minibatch, for `ragtime-server --profile`.

#ifndef RAGTIME_ENGINE_EXECUTOR_STEP_TIMER_H_
#define RAGTIME_ENGINE_EXECUTOR_STEP_TIMER_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <string_view>
#include <thread>
#include <vector>

#include "engine/executor/step_runner.h"

namespace ragtime {

// One run of a step, or of a whole minibatch.
struct StepCall {
  using Clock = std::chrono::steady_clock;

  const Plan::Step* step = nullptr;  // Null for the minibatch.
  int64_t items = 0;
  int64_t rows = 0;  // Only the minibatch has these.
  std::string_view kernel;
  double multiply_adds = 0;

  Clock::time_point start;
  Clock::time_point end;
  Clock::duration total = {};   // From start to end, without the pauses.
  Clock::duration own = {};     // The same, also without the steps that ran within it.
  Clock::duration helped = {};  // What other threads spent on its own loops.
};

// Only the minibatch's own thread may use it, except for RunPart.
class StepTimer {
 public:
  using Clock = StepCall::Clock;
  // Gets the calls in the order in which they ended, a bounded number at a time.
  using Sink = std::function<void(absl::Span<const StepCall>)>;

  // The minibatch's call lasts as long as the timer.
  StepTimer(Sink sink, int64_t items, int64_t rows);
  ~StepTimer();

  // These come in pairs, which nest.
  void Begin(const Plan::Step& step, int64_t items);
  void End();

  // Notes the kernel and the multiply-adds of the current step, which has computed `outputs`.
  void Count(const BatchLayout& layout, const Operands& inputs, const Outputs& outputs);

  // Charges no call for a time in which the thread did something else.
  void Exclude(Clock::duration pause) { excluded_ += pause; }

  // Runs one part of a loop that the current step shares with other threads. Thread-safe.
  bool RunPart(Parallel::Part body, int thread, int64_t part);

 private:
  struct OpenCall {
    StepCall call;
    Clock::duration excluded_before;
    Clock::duration in_inner_calls = {};
  };

  void Open(const StepCall& call);

  const Sink sink_;
  const std::thread::id thread_ = std::this_thread::get_id();
  std::vector<OpenCall> open_;  // From the outermost to the innermost.
  std::vector<StepCall> ended_;
  Clock::duration excluded_ = {};
  std::atomic<Clock::rep> helped_ = 0;  // Since a call last began or ended.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_STEP_TIMER_H_
