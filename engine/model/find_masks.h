// Which of a model's inputs mark the caller's padding, and which axes each of them is for.

#ifndef RAGTIME_ENGINE_MODEL_FIND_MASKS_H_
#define RAGTIME_ENGINE_MODEL_FIND_MASKS_H_

#include "engine/axes/flow.h"
#include "engine/model/input_axes.h"
#include "engine/model/trials.h"

namespace ragtime {

// Sets the signature's `masks`, `lengths_from` and `main_steps`. The outputs of a model of fixed
// length get their sequence axes here, since only a mask shows that they have any. `flow` is
// that of one item, and the signature's tensors have their axes.
absl::Status FindMasks(const AxisFlow& flow, const Trials& trials, const AxisNames& names,
                       const Settings& settings, Signature& signature);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_FIND_MASKS_H_
