// Finds out what a graph makes of a mask, by computing what becomes of single values of it.

#ifndef RAGTIME_ENGINE_AXES_PROBES_H_
#define RAGTIME_ENGINE_AXES_PROBES_H_

#include <vector>

#include "engine/axes/flow.h"

namespace ragtime {

// The probe of the model's input with this number and type.
Probe StartProbe(int input, DType dtype);

// Gives the step's first output a probe, if its elements follow from one input alone. Where a probe
// meets other data instead, notes in `flow` what it does to them.
void FollowProbes(const Plan::Step& step, const std::vector<TracedValue>& in,
                  std::vector<TracedValue>& out, AxisFlow& flow);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_PROBES_H_
