#ifndef RAGTIME_ENGINE_INSPECT_PROFILE_H_
#define RAGTIME_ENGINE_INSPECT_PROFILE_H_

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/synchronization/mutex.h"
#include "engine/executor/step_timer.h"
#include "engine/model/model.h"

namespace ragtime {

class TraceFile;

// Adds up where one model's minibatches spend their time. Thread-safe.
class Profile {
 public:
  // The sums of the fields of some StepCalls.
  struct Totals {
    void Add(const Totals& other);

    int64_t calls = 0;
    int64_t items = 0;
    int64_t rows = 0;
    std::string_view kernel;
    double multiply_adds = 0;
    StepCall::Clock::duration total = {};
    StepCall::Clock::duration own = {};
    StepCall::Clock::duration helped = {};
  };
  using TotalsByStep = std::unordered_map<const Plan::Step*, Totals>;

  // `title` names the model. The calls also go to `trace`, unless that is null.
  Profile(std::string title, std::shared_ptr<const Model> model, TraceFile* trace = nullptr)
      : title_(std::move(title)), model_(std::move(model)), trace_(trace) {}

  // The thread that made the calls must be the one that adds them.
  void Add(absl::Span<const StepCall> calls);

  // Returns tables of the time by operator and by node.
  std::string Report() const;

 private:
  const std::string title_;
  const std::shared_ptr<const Model> model_;
  TraceFile* const trace_;
  mutable absl::Mutex mutex_;
  TotalsByStep totals_ ABSL_GUARDED_BY(mutex_);  // The null step has the minibatches.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_PROFILE_H_
