#ifndef RAGTIME_ENGINE_AXES_RESHAPE_H_
#define RAGTIME_ENGINE_AXES_RESHAPE_H_

#include "engine/axes/axis_sets.h"

namespace ragtime {

// The axes of a value after it has been given this `shape`. Those that cannot be told are kNoAxis,
// and the axes that went into them are marked as mixed.
AxisIds ReshapeAxes(const AxisIds& axes, DimSpan shape, AxisSets& sets);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_AXES_RESHAPE_H_
