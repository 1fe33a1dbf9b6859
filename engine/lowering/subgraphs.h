// Giving the subgraphs of If and Loop plans of their own.

#ifndef RAGTIME_ENGINE_LOWERING_SUBGRAPHS_H_
#define RAGTIME_ENGINE_LOWERING_SUBGRAPHS_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/graph/graph.h"

namespace ragtime {

class Plan;

// Checks that the node's inputs and outputs match its subgraphs'.
absl::Status CheckSubgraphs(const Graph& graph, const Node& node);

// The nodes that stand for a checked If, if its condition is known at load. They are `graph`'s.
std::optional<std::vector<Node>> InlineTakenBranch(Graph& graph, const Node& node);

// Replaces each subgraph of a checked node with a Subplan. The constants that it captures become
// its own, so that it can fuse and pack them.
absl::Status PlanSubgraphs(const Graph& graph, Node& node,
                           absl::FunctionRef<absl::StatusOr<Plan>(Graph)> compile);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_SUBGRAPHS_H_
