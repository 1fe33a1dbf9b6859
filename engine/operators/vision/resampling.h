// What Pad and Resize share.

#ifndef RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_
#define RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_

#include "engine/framework/define.h"

namespace ragtime::ops {

// Returns the axes that a list names, or all axes if there is no list. Returns nullopt if they are
// not known yet.
absl::StatusOr<std::optional<Shape>> NamedAxes(const IntList& list, ValueInfos in);

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_VISION_RESAMPLING_H_
