#ifndef RAGTIME_ENGINE_EXECUTOR_RUN_H_
#define RAGTIME_ENGINE_EXECUTOR_RUN_H_

#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/executor/nested_batch.h"
#include "engine/executor/row_selection.h"

namespace ragtime {

// One minibatch on its way through a plan. An item that fails is marked in the layout, and the
// others go on. An item whose request is abandoned fails within the step that is running. For one
// thread.
class Run {
 public:
  // Packs the inputs, unless told not to. They must have the types and ranks that the plan's graph
  // declared. `needs` has an entry for each item, or is empty if all need everything. An item sits
  // out the steps that its needs do not take, so it cannot fail in those.
  Run(const Plan& plan, BatchLayout& layout, Arena& arena,
      absl::FunctionRef<const Tensor&(int item, int input)> input_of,
      absl::Span<const Needs> needs = {}, bool packs = true);

  bool done() const;
  void Step(Parallel& parallel);

  // For a live item of a run that is done, and an output that it needs. It lives in the arena. If
  // one row is needed, the tensor is either whole, or is that row with a size of 1 along its axis.
  // The same goes for a need with a pooling.
  const Tensor& output(int item, int index) const { return *Find(plan_.outputs()[index]).Of(item); }
  Need need(int item, int index) const { return DemandOf(item).OfOutput(index); }

 private:
  const Demand& DemandOf(int item) const { return demands_[demand_of_[item]]; }
  Operand Find(ValueId id) const;
  void SelectRows(int item);
  void Take(const Plan::Step& step, absl::Span<const int> items, Parallel& parallel);
  Outputs ComputeOuter(const Plan::Step& step, Operands inputs, Parallel& parallel);
  Outputs Compute(const Plan::Step& step, NestedBatch* nested, Parallel& parallel);

  const Plan& plan_;
  BatchLayout& layout_;
  Arena& arena_;
  DeviceStream stream_;
  std::vector<Ragged> values_;              // By ValueId.
  std::deque<NestedBatch> nested_batches_;  // By BatchLayoutId, from the first that is nested.
  std::vector<Demand> demands_;             // One for each distinct list of needs.
  std::vector<size_t> demand_of_;           // By item.
  std::vector<RowSelection> selections_;    // By item. It is empty until one selects something.
  size_t next_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_RUN_H_
