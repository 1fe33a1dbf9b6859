// Follows where the elements of each value come from: from the model's inputs, or only from shapes,
// positions and constants.

#ifndef RAGTIME_ENGINE_AXES_PROVENANCE_H_
#define RAGTIME_ENGINE_AXES_PROVENANCE_H_

#include <vector>

#include "engine/axes/flow.h"

namespace ragtime {

// Sets `depends_on_data`, `position_axes`, `copy_of` and `is_recurrent_counter` of the step's
// outputs. Where the step makes a result depend on the positions along an axis, this marks that
// axis as mixed.
void FollowProvenance(const Plan::Step& step, const std::vector<TracedValue>& in,
                      std::vector<TracedValue>& out, AxisSets& sets);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_PROVENANCE_H_
