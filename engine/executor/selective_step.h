#ifndef RAGTIME_ENGINE_EXECUTOR_SELECTIVE_STEP_H_
#define RAGTIME_ENGINE_EXECUTOR_SELECTIVE_STEP_H_

#include "engine/executor/row_selection.h"
#include "engine/executor/step_runner.h"

namespace ragtime {

// Does what RunStep does, for items that each have a selection, which may be empty. To the operator
// an item's selected row is a short sequence like any other, so one call can serve all the items.
Outputs RunSelectiveStep(const Plan::Step& step, absl::Span<const RowSelection> selections,
                         BatchLayout& layout, Operands inputs, Arena& arena, DeviceStream& stream,
                         Parallel& parallel);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_SELECTIVE_STEP_H_
