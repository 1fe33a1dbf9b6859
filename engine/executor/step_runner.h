// One step of a plan, for the items of one layout.

#ifndef RAGTIME_ENGINE_EXECUTOR_STEP_RUNNER_H_
#define RAGTIME_ENGINE_EXECUTOR_STEP_RUNNER_H_

#include <vector>

#include "engine/executor/demand.h"
#include "engine/executor/plan.h"
#include "engine/tensor/batch_layout.h"

namespace ragtime {

// An input of a step: a constant, a tensor for each item, or else left out.
struct Operand {
  const Tensor* Of(int item) const { return ragged != nullptr ? &(*ragged)[item] : constant; }

  const Tensor* constant = nullptr;
  const Ragged* ragged = nullptr;
};

using Operands = absl::InlinedVector<Operand, 4>;
using TensorList = absl::InlinedVector<const Tensor*, 4>;
using Outputs = absl::InlinedVector<Ragged, 2>;

TensorList TensorsOf(const Operands& operands, int item);

// Fails the items whose request has been abandoned, or all of them if `parallel` has been stopped.
// Their status is ABORTED, which no operator returns. This must follow any work that a checkpoint
// may have cut short, so that nothing reads what that work left.
void FailStoppedItems(BatchLayout& layout, const Parallel& parallel);

// Infers each live item's shapes, allocates its outputs, and computes them in the step's batch
// mode. Items that fail are marked in the layout. Only control flow heeds `needs`, which has an
// entry for each item, or is empty if all need everything.
Outputs RunStep(const Plan::Step& step, BatchLayout& layout, const Operands& inputs, Arena& arena,
                DeviceStream& stream, Parallel& parallel, absl::Span<const Needs> needs = {});

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_STEP_RUNNER_H_
