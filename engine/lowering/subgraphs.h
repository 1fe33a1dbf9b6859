// Gives the subgraphs of If and Loop plans of their own.

#ifndef RAGTIME_ENGINE_LOWERING_SUBGRAPHS_H_
#define RAGTIME_ENGINE_LOWERING_SUBGRAPHS_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "engine/executor/plan.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Takes a subgraph through the whole pipeline, as its model's own graph is taken.
using CompileSubgraph = absl::FunctionRef<absl::StatusOr<Plan>(Graph)>;

// Checks that the node's inputs and outputs match its subgraphs'.
absl::Status CheckSubgraphs(const Graph& graph, const Node& node);

// Adds the values of `inner` to `graph`, with `inputs` in place of its inputs. Its nodes are
// returned, and not added.
struct InlinedGraph {
  std::vector<Node> nodes;
  std::vector<ValueId> outputs;
};
InlinedGraph CopyInto(Graph& graph, const Graph& inner, absl::Span<const ValueId> inputs);

// If the node is an If whose condition is known at load, this returns the nodes of the branch that
// it takes, and adds that branch's values to `graph`. The node must have passed CheckSubgraphs.
std::optional<std::vector<Node>> InlineTakenBranch(Graph& graph, const Node& node);

// Replaces each subgraph of a checked node with a Subplan. A constant that a subgraph captures
// becomes its own, so that it can be fused and packed there.
absl::Status PlanSubgraphs(const Graph& graph, Node& node, CompileSubgraph compile);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_SUBGRAPHS_H_
