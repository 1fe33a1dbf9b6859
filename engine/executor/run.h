#ifndef ENGINE_EXECUTOR_RUN_H_
#define ENGINE_EXECUTOR_RUN_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/executor/plan.h"
#include "engine/tensor/layout.h"

namespace ragtime {

// One minibatch on its way through a plan. An item that fails is marked in the layout, and the
// others go on; the caller, too, may fail items between steps. For one thread.
class Run {
 public:
  // Packs the inputs, which must have the types and ranks that the plan's graph declared.
  Run(const Plan& plan, Layout& layout, Arena& arena,
      absl::FunctionRef<const Tensor&(int item, int input)> input_of);

  bool done() const;
  void Step(Parallel& parallel);

  // For a live item of a run that is done. It lives in the arena.
  const Tensor& output(int item, int index) const { return *Find(plan_.outputs()[index], item); }

 private:
  using Items = absl::Span<const int>;
  using Inputs = absl::InlinedVector<const Tensor*, 4>;

  const Tensor* Find(ValueId id, int item) const;
  Inputs InputsOf(const Plan::Step& step, int item) const;
  std::vector<int> LiveItems() const;

  // Returns whether every output's shape was known before running.
  bool AllocateOutputs(const Plan::Step& step, Items items);
  void Compute(const Plan::Step& step, Parallel& parallel);
  void ComputeItem(const Plan::Step& step, int item, Parallel& parallel);
  absl::Status ComputeRows(const Plan::Step& step, Items items, Parallel& parallel);

  const Plan& plan_;
  Layout& layout_;
  Arena& arena_;
  std::vector<Ragged> values_;  // By ValueId.
  size_t next_ = 0;
};

}  // namespace ragtime

#endif  // ENGINE_EXECUTOR_RUN_H_
