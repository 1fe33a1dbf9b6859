#ifndef RAGTIME_ENGINE_SCHEDULER_PREEMPTION_H_
#define RAGTIME_ENGINE_SCHEDULER_PREEMPTION_H_

#include <algorithm>

#include "engine/scheduler/job.h"

namespace ragtime {

// Decides for how long a long-running minibatch lends its thread to short ones, between its steps.
//
// Each step earns a credit of `yield_ratio` times its own duration, and the pause after the step
// spends that credit. So the minibatch keeps at least 1 / (1 + yield_ratio) of the thread's time,
// and a ratio of 0 means that it is never preempted. Credit that a pause leaves unused is lost. A
// pause can overrun, because a minibatch that preempts runs to its end; later steps repay the debt.
//
// The caller reads the clock. For one thread.
class Preemption {
 public:
  explicit Preemption(int yield_ratio) : yield_ratio_(yield_ratio) {}

  // Begins the pause after a step that ran from `step_start` to `step_end`.
  void Pause(Clock::time_point step_start, Clock::time_point step_end) {
    yield_credit_ += yield_ratio_ * (step_end - step_start);
    paused_at_ = step_end;
  }

  // Whether another minibatch may still start in this pause.
  bool MayYield(Clock::time_point now) const { return now - paused_at_ < yield_credit_; }

  // Ends the pause. Only a debt carries over to the next one.
  void Resume(Clock::time_point now) {
    const Clock::duration left = yield_credit_ - (now - paused_at_);
    yield_credit_ = std::min(left, Clock::duration::zero());
  }

 private:
  const int yield_ratio_;
  Clock::duration yield_credit_ = Clock::duration::zero();  // Negative while in debt.
  Clock::time_point paused_at_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_PREEMPTION_H_
