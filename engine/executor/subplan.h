// Operators that run plans of their own.

#ifndef RAGTIME_ENGINE_EXECUTOR_SUBPLAN_H_
#define RAGTIME_ENGINE_EXECUTOR_SUBPLAN_H_

#include <vector>

#include "engine/executor/plan.h"
#include "engine/executor/step_runner.h"

namespace ragtime {

// Runs the Subplan in its attribute "plan", which no file can give it.
inline constexpr const char* kCall = "ragtime.Call";

// A subgraph, made ready to run.
struct Subplan {
  // Infers the outputs' value infos from those of the node's inputs, in the node's own symbols.
  // `plan` must be OK.
  std::vector<ValueInfo> Infer(ValueInfos in) const;

  // Runs some of a layout's items together, and fails those that fail. `input_of` counts the node's
  // inputs. Returns each of the plan's outputs, with a tensor for each of `items`, in no one
  // buffer. `needs` is empty, or has an entry for each item of the layout, and means what it does
  // to a Run. An output of which nothing is needed comes back without elements.
  std::vector<Ragged> Run(BatchLayout& layout, absl::Span<const int> items, Arena& arena,
                          Parallel& parallel,
                          absl::FunctionRef<const Tensor&(int item, int input)> input_of,
                          absl::Span<const Needs> needs = {}) const;

  absl::StatusOr<Plan> plan;  // A branch that makes no sense fails the items that take it.
  std::vector<int> inputs;    // Which of the node's inputs each of the plan's stands for.
  int64_t carried = 0;        // The values that go from one iteration of a loop to the next.
  std::vector<bool> joined;   // Each output's Graph::Output::is_joined.
  int depth = 0;              // Of the subgraphs within it.
};

// The executor hands these a whole step. They may leave out what `needs` does not ask for.
class ControlFlow : public Operator {
 public:
  virtual Outputs Run(BatchLayout& layout, const Operands& inputs, size_t outputs,
                      absl::Span<const Needs> needs, Arena& arena, Parallel& parallel) const = 0;

  absl::Status Compute(OpContext& /*context*/) const final {
    return absl::InternalError("control flow needs the executor");
  }
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_SUBPLAN_H_
