// What each operator does with the axes of its inputs.

#ifndef RAGTIME_ENGINE_AXES_RULES_H_
#define RAGTIME_ENGINE_AXES_RULES_H_

#include <vector>

#include "engine/axes/flow.h"

namespace ragtime {

// Completes the step's outputs, which come with their shapes, and notes in `flow` which axes the
// step ties and mixes. An operator that has no rule may do anything along any axis. If and Loop are
// the walk's own business.
void ApplyAxisRule(const Plan::Step& step, const std::vector<TracedValue>& in,
                   std::vector<TracedValue>& out, AxisFlow& flow);

void MixAll(const TracedValue& value, Mixing mixing, AxisSets& sets);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_RULES_H_
