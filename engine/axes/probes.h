// Finds out how a graph uses a mask, by running its elementwise operators on a few sample values.

#ifndef RAGTIME_ENGINE_AXES_PROBES_H_
#define RAGTIME_ENGINE_AXES_PROBES_H_

#include <vector>

#include "engine/axes/flow.h"

namespace ragtime {

// Returns the probe of one of the model's inputs, which holds the sample values themselves.
Probe StartProbe(int input, DType dtype);

// Gives the step's first output a probe, if that output is an elementwise function of one input. If
// the step instead combines a probed value with other data, this records in `flow` what the probed
// input does to that data.
void FollowProbes(const Plan::Step& step, const std::vector<TracedValue>& in,
                  std::vector<TracedValue>& out, AxisFlow& flow);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_PROBES_H_
