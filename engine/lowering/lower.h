// Lowers a file's graph to the operators and the types that have kernels.

#ifndef RAGTIME_ENGINE_LOWERING_LOWER_H_
#define RAGTIME_ENGINE_LOWERING_LOWER_H_

#include "absl/status/status.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"
#include "engine/lowering/subgraphs.h"

namespace ragtime {

// Expands the composite operators, makes FP16 and BF16 nodes compute in FP32, and replaces each
// subgraph of an If or a Loop with the plan that `compile_subgraph` returns for it.
//
// All three depend on the types and shapes of a node's inputs. So they happen together, one node at
// a time, and each new node's outputs are inferred at once. The graph must be validated afterwards.
absl::Status Lower(Graph& graph, const Target& target, CompileSubgraph compile_subgraph);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_LOWER_H_
