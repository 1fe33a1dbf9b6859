// A request, from when it is submitted until it is answered.

#ifndef RAGTIME_ENGINE_SCHEDULER_JOB_H_
#define RAGTIME_ENGINE_SCHEDULER_JOB_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "engine/model/item_masks.h"
#include "engine/model/model.h"

namespace ragtime {

using Clock = std::chrono::steady_clock;

class Decoding;
class Profile;
struct Minibatch;
using StepTimes = absl::Span<const Clock::duration>;

// How a request waits.
struct Queueing {
  static constexpr uint64_t kDefaultPriority = 100;

  uint64_t priority = kDefaultPriority;  // Among one model's requests, the lowest goes first.
  // It fails with DEADLINE_EXCEEDED if it has not started after this long.
  std::optional<Clock::duration> timeout;
  // The caller gives up at this time, and cancels the request. Once the request is unlikely to
  // finish by then, it waits for the others of its model and priority.
  Clock::time_point deadline = Clock::time_point::max();
  // It is refused if this many requests of its model and priority are waiting.
  int64_t max_waiting = std::numeric_limits<int64_t>::max();
};

struct Request {
  // Returns how many results each item has.
  size_t result_count() const {
    return outputs.size() + (returns_state ? model->state().state_count() : 0);
  }

  std::shared_ptr<const Model> model;
  std::vector<Item> items;  // At least one. They have passed the checks of model/items.h.
  std::vector<OutputRequest> outputs;
  bool of_sequences = false;  // Whether errors call the items "sequence 0" and so on.
  Queueing queueing;
  std::vector<ItemMasks> masks;  // For each item, or empty if reductions are to take in all steps.
  // This pays for the request's results, and for whatever does not fit in the thread's arena while
  // the request leads a minibatch. It may be null.
  std::shared_ptr<MemoryBudget> heap_budget;
  // Whether its items run one minibatch at a time, and share those with no other request. It then
  // takes the least memory, and the same amount whatever else the server is doing.
  bool runs_alone = false;
  // Called on a worker after each minibatch that this request leads, before any of its answers.
  std::function<void(const Minibatch&, StepTimes)> observer;
  // This gets the times of the steps of each minibatch that this request leads. It may be null.
  std::shared_ptr<Profile> profile;
  // Called on the worker that gave this request its results, once the others of that minibatch have
  // theirs, so that all their replies can leave together. It may be called at other times too.
  std::function<void()> after_answers;
  // It is set if the request is one step of a generation, which has one item.
  std::shared_ptr<Decoding> decoding;
  bool returns_state = false;  // Whether the results go on with the tensors of the next state.
};

using Results = std::vector<std::vector<Tensor>>;  // [requested output][item]
// `waited` is the time until the request's first item started, or else until it failed.
using Done = std::function<void(absl::StatusOr<Results>, Clock::duration waited)>;

// Thread-safe. It is answered exactly once: by its last item, or by its first failure.
class Job {
 public:
  Job(Request request, int64_t memory_limit, Done done);

  const Request& request() const { return request_; }
  int size() const { return static_cast<int>(request_.items.size()); }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  bool answered() const { return answered_.load(std::memory_order_relaxed); }
  int64_t rows() const { return rows_; }
  // Class 0 fits one minibatch, class 1 fits four, class 2 fits sixteen, and so on.
  int size_class() const;

  Clock::time_point submitted() const { return submitted_; }
  // When it times out, unless it has started.
  Clock::time_point expiry() const;
  bool started() const { return started_.load() != Clock::time_point::max(); }
  void MarkStarted(Clock::time_point now) { started_ = std::min(started_.load(), now); }

  // Takes one item's results, one for each requested output and then for each tensor of state.
  void Deliver(int item, std::vector<Tensor> results);
  // Stops its running items, and frees the results that it has so far.
  void Fail(absl::Status status);

 private:
  void Answer(absl::StatusOr<Results> answer);

  const Request request_;
  const int64_t rows_;
  const std::shared_ptr<MemoryBudget> budget_;
  const Clock::time_point submitted_ = Clock::now();
  std::atomic<Clock::time_point> started_ = Clock::time_point::max();
  Done done_;
  absl::Mutex mutex_;
  Results results_ ABSL_GUARDED_BY(mutex_);
  int missing_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> answered_ = false;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_JOB_H_
