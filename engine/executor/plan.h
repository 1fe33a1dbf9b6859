#ifndef ENGINE_EXECUTOR_PLAN_H_
#define ENGINE_EXECUTOR_PLAN_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/graph/graph.h"
#include "engine/operators/operator.h"
#include "engine/operators/target.h"

namespace ragtime {

// A graph made ready to run: its steps in order, with kernels chosen, weights prepared and
// lifetimes fixed. Immutable, and shared by all threads.
class Plan {
 public:
  struct Step {
    std::string op;
    std::string name;
    std::unique_ptr<Operator> kernel;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::vector<ValueId> expiring;  // Values that no later step reads.
    std::optional<int> row_rank;    // If the step can run row-wise.
    std::string sources;            // For errors, the model's inputs that reach it: input "ids"
    std::string facts;              // For people, what was known at load about its outputs.

    std::string Label() const;
  };

  // Consumes a validated graph, freeing each weight once it is prepared.
  static absl::StatusOr<Plan> Build(Graph graph, const Target& target);

  const std::vector<Step>& steps() const { return steps_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  int value_count() const { return static_cast<int>(constants_.size()); }
  const Tensor* constant(ValueId id) const { return constants_[id].get(); }  // Null if ragged.
  int64_t weight_bytes() const { return weight_bytes_; }

  // Follows the shape rules from what is known about the inputs to the outputs, without computing.
  absl::StatusOr<std::vector<Fact>> Infer(absl::Span<const Fact> inputs, Symbols& symbols) const;

  // A line for each step.
  std::string ToString() const;

 private:
  Plan() = default;

  absl::Status AddSteps(Graph& graph, const Target& target);
  void FixLifetimes();

  std::vector<Step> steps_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  std::vector<std::shared_ptr<const Tensor>> constants_;  // By ValueId.
  int64_t weight_bytes_ = 0;
};

}  // namespace ragtime

#endif  // ENGINE_EXECUTOR_PLAN_H_
