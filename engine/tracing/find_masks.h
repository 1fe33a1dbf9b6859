// Finds the inputs of a model that mark the caller's padding, and the axes that each one covers.

#ifndef RAGTIME_ENGINE_TRACING_FIND_MASKS_H_
#define RAGTIME_ENGINE_TRACING_FIND_MASKS_H_

#include "engine/axes/flow.h"
#include "engine/tracing/input_axes.h"
#include "engine/tracing/trials.h"

namespace ragtime {

// Sets the signature's `masks`, `lengths_from` and `main_axes`. The outputs of a model of fixed
// length get their sequence axes here, since only a mask shows that they have any. `flow` is a walk
// with a batch of one, and with probes. The signature's axes must have been chosen.
absl::Status FindMasks(const AxisFlow& flow, const Trials& trials, const AxisNames& names,
                       const Settings& settings, Signature& signature);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TRACING_FIND_MASKS_H_
