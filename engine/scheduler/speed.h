#ifndef RAGTIME_ENGINE_SCHEDULER_SPEED_H_
#define RAGTIME_ENGINE_SCHEDULER_SPEED_H_

#include <algorithm>
#include <chrono>

#include "engine/scheduler/job.h"

namespace ragtime {

// A moving average of the time that one thread takes for a row of a model.
class Speed {
 public:
  // A single slow minibatch, such as one with a long Loop, raises the average by a quarter at most.
  void Add(int64_t rows, Clock::duration time) {
    const Seconds sample = Seconds(time) / rows;
    const bool is_first = per_row_ == Seconds::zero();
    per_row_ = is_first ? sample : (3 * per_row_ + std::min(sample, 2 * per_row_)) / 4;
  }

  // Returns zero until something has been added.
  Clock::duration TimeFor(int64_t rows) const {
    constexpr Seconds kLongest = std::chrono::hours(1000);  // Callers may multiply the result.
    return std::chrono::duration_cast<Clock::duration>(std::min(per_row_ * rows, kLongest));
  }

 private:
  using Seconds = std::chrono::duration<double>;

  Seconds per_row_ = Seconds::zero();
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_SPEED_H_
