// The versions of operators whose meaning Ragtime implements.

#ifndef RAGTIME_ENGINE_LOWERING_VERSIONS_H_
#define RAGTIME_ENGINE_LOWERING_VERSIONS_H_

#include "absl/status/status.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Fails with UNIMPLEMENTED if a node, in the graph or in a subgraph, has an opset that is newer
// than Ragtime knows, or one in which its operator meant something else. Operators of plugins and
// of unknown domains are not checked.
absl::Status CheckVersions(const Graph& graph, const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_VERSIONS_H_
