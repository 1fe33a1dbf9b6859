// Bringing a file's graph down to the operators and the types that have kernels.

#ifndef RAGTIME_ENGINE_LOWERING_LOWER_H_
#define RAGTIME_ENGINE_LOWERING_LOWER_H_

#include "absl/status/status.h"
#include "engine/graph/graph.h"
#include "engine/operators/target.h"

namespace ragtime {

// Expands the operators that are defined by others, and has nodes compute on halves in FP32. Fails
// with UNIMPLEMENTED, naming every operator that Ragtime lacks.
absl::Status Lower(Graph& graph, const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_LOWER_H_
