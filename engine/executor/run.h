#ifndef RAGTIME_ENGINE_EXECUTOR_RUN_H_
#define RAGTIME_ENGINE_EXECUTOR_RUN_H_

#include <deque>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/executor/nested_batch.h"

namespace ragtime {

// One minibatch on its way through a plan. An item that fails is marked in the layout, and the
// others go on. An item whose request is abandoned fails within the step that is running. For one
// thread.
class Run {
 public:
  // Packs the inputs, unless told not to. They must have the types and ranks that the plan's graph
  // declared.
  Run(const Plan& plan, BatchLayout& layout, Arena& arena,
      absl::FunctionRef<const Tensor&(int item, int input)> input_of, bool packs = true);

  bool done() const;
  void Step(Parallel& parallel);

  // For a live item of a run that is done. It lives in the arena.
  const Tensor& output(int item, int index) const { return *Find(plan_.outputs()[index]).Of(item); }

 private:
  Operand Find(ValueId id) const;
  Outputs Compute(const Plan::Step& step, NestedBatch* nested, Parallel& parallel);

  const Plan& plan_;
  BatchLayout& layout_;
  Arena& arena_;
  DeviceStream stream_;
  std::vector<Ragged> values_;              // By ValueId.
  std::deque<NestedBatch> nested_batches_;  // By BatchLayoutId, from the first that is nested.
  size_t next_ = 0;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_RUN_H_
