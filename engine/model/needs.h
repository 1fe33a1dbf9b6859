#ifndef RAGTIME_ENGINE_MODEL_NEEDS_H_
#define RAGTIME_ENGINE_MODEL_NEEDS_H_

#include "engine/executor/demand.h"
#include "engine/model/item_masks.h"

namespace ragtime {

// Returns what a request reads of each of a model's outputs, for one of its items. `masks` is null
// if all the item's steps are real. The next state is not among those outputs.
Needs NeedsOf(const Model& model, absl::Span<const OutputRequest> outputs, const ItemMasks* masks);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_MODEL_NEEDS_H_
