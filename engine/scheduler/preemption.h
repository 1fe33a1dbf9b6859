#ifndef RAGTIME_ENGINE_SCHEDULER_PREEMPTION_H_
#define RAGTIME_ENGINE_SCHEDULER_PREEMPTION_H_

#include <algorithm>

#include "engine/scheduler/job.h"

namespace ragtime {

// Decides for how long a long-running minibatch lends its thread to short ones.
//
// Each stretch of work earns a credit of `yield_ratio` times its own duration, and the pause after
// it spends that credit. So the minibatch keeps at least 1 / (1 + yield_ratio) of the thread's
// time. Credit that a pause leaves unused is lost. A pause can overrun, because a minibatch that
// preempts runs to its end; later work repays the debt.
//
// The caller reads the clock. For one thread.
class Preemption {
 public:
  explicit Preemption(int yield_ratio) : yield_ratio_(yield_ratio) {}

  // Begins the pause after work that ran from `start` to `end`.
  void Pause(Clock::time_point start, Clock::time_point end) {
    yield_credit_ += yield_ratio_ * (end - start);
    paused_at_ = end;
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
