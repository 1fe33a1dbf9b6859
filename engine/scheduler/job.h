// A request, from when it is submitted until it is answered.

#ifndef ENGINE_SCHEDULER_JOB_H_
#define ENGINE_SCHEDULER_JOB_H_

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/model.h"

namespace ragtime {

struct Request {
  std::shared_ptr<const Model> model;
  std::vector<Item> items;    // At least one. They have passed the checks of model/items.h.
  std::vector<int> outputs;   // Which of the model's outputs to return.
  bool of_sequences = false;  // Whether errors call the items "sequence 0" and so on.
};

using Results = std::vector<std::vector<Tensor>>;  // [requested output][item]
using Done = std::function<void(absl::StatusOr<Results>)>;

// Thread-safe. It is answered exactly once: by its last item, or by its first failure.
class Job {
 public:
  Job(Request request, int64_t memory_limit, Done done);

  const Request& request() const { return request_; }
  int size() const { return static_cast<int>(request_.items.size()); }
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }
  bool answered() const { return answered_.load(std::memory_order_relaxed); }

  // Takes one item's results, one for each requested output.
  void Deliver(int item, std::vector<Tensor> results);
  void Fail(absl::Status status) { Answer(std::move(status)); }

 private:
  void Answer(absl::StatusOr<Results> answer);

  const Request request_;
  const std::shared_ptr<MemoryBudget> budget_;
  Done done_;
  Results results_;  // Each item writes its own places.
  std::atomic<int> missing_;
  std::atomic<bool> answered_ = false;
};

}  // namespace ragtime

#endif  // ENGINE_SCHEDULER_JOB_H_
