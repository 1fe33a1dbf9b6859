// Finds the batch axis and the sequence axis of each of a model's outputs.

#ifndef RAGTIME_ENGINE_TRACING_OUTPUT_AXES_H_
#define RAGTIME_ENGINE_TRACING_OUTPUT_AXES_H_

#include "engine/axes/flow.h"
#include "engine/model/settings.h"
#include "engine/model/signature.h"

namespace ragtime {

// Sets the axes of the signature's outputs. Its inputs must already have theirs. `any_batch` is a
// walk in which every dynamic axis was a symbol, and `one_item` is a walk with a batch of one. A
// setting overrides what the walks show. An output of unknown rank gets the rank that it has in
// `one_item`.
void ChooseOutputAxes(const AxisFlow& any_batch, const AxisFlow& one_item, const Settings& settings,
                      Signature& signature);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TRACING_OUTPUT_AXES_H_
