// Checks that Ragtime has every operator that a graph uses.

#ifndef RAGTIME_ENGINE_LOWERING_SUPPORTED_H_
#define RAGTIME_ENGINE_LOWERING_SUPPORTED_H_

#include "absl/status/status.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Fails with UNIMPLEMENTED if an operator of the graph or of a subgraph has no kernel, no expansion
// and no plugin. The error names every such operator, and all else that the graph lacks.
absl::Status CheckOperatorsAreSupported(const Graph& graph, const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_SUPPORTED_H_
