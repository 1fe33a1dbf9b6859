// What a step's graph computes from its sizes alone.

#ifndef RAGTIME_ENGINE_DECODER_STEP_SIZES_H_
#define RAGTIME_ENGINE_DECODER_STEP_SIZES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/decoder/rewrites.h"

namespace ragtime {

// Has each Shape node whose result follows from the step's sizes take it from those. The pasts and
// `presents` are then no longer needed for their shapes, and all layers share their masks.
void TakeShapesFromSizes(Graph& graph, const StepInputs& in, const std::vector<ValueId>& presents);

// Evaluates an attention's additive mask at both ends of the context. It returns true if the mask
// does no more than a ragtime.CachedAttention does by itself, and false if it must be kept as a
// bias. It fails if a query may see the tokens after its own, or if the mask depends on more than
// the sizes.
absl::StatusOr<bool> IsPlainMask(const Graph& graph, ValueId mask, bool is_cross,
                                 const StepInputs& in, const StepLimits& limits,
                                 const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_DECODER_STEP_SIZES_H_
