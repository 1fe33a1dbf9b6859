// What each operator does with the axes of its inputs.

#ifndef RAGTIME_ENGINE_AXES_RULES_H_
#define RAGTIME_ENGINE_AXES_RULES_H_

#include <vector>

#include "engine/axes/flow.h"

namespace ragtime {

// Gives the step's outputs the axes that they share with its inputs, and records in `flow` which
// axes the step ties and mixes. The outputs must already have their shapes. An operator without a
// rule is assumed to do anything along any axis. FollowAxes handles If and Loop itself.
void ApplyAxisRule(const Plan::Step& step, const std::vector<TracedValue>& in,
                   std::vector<TracedValue>& out, AxisFlow& flow);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_RULES_H_
