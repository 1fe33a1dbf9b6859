#ifndef RAGTIME_ENGINE_AXES_RESHAPE_H_
#define RAGTIME_ENGINE_AXES_RESHAPE_H_

#include "engine/axes/axis_sets.h"

namespace ragtime {

// Returns the axes of a value after it is reshaped to `shape`. An axis that cannot be traced is
// kNoAxis, and the axes that went into it are marked as mixed.
AxisIds ReshapeAxes(const AxisIds& axes, DimSpan shape, AxisSets& sets);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_RESHAPE_H_
