#ifndef RAGTIME_BENCH_PROFILE_H_
#define RAGTIME_BENCH_PROFILE_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "engine/scheduler/scheduler.h"

namespace ragtime::bench {

// Adds up where one model's minibatches spend their time. Thread-safe.
class Profile {
 public:
  void Add(const Minibatch& minibatch, StepTimes times);
  void Clear();

  // A line for each step, and then for each operator.
  std::string Report(const Plan& plan) const;

 private:
  struct Totals {
    std::vector<double> seconds;  // By step.
    int64_t minibatches = 0;
    int64_t items = 0;
    int64_t rows = 0;
  };

  mutable absl::Mutex mutex_;
  Totals totals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime::bench

#endif  // RAGTIME_BENCH_PROFILE_H_
