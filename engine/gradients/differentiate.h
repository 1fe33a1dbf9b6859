// Reverse-mode differentiation of a graph. The backward nodes are ordinary ones, so they are
// optimised, batched and freed like any other.

#ifndef RAGTIME_ENGINE_GRADIENTS_DIFFERENTIATE_H_
#define RAGTIME_ENGINE_GRADIENTS_DIFFERENTIATE_H_

#include "absl/status/status.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Differentiating adds at most this many nodes. A Gradient of a Gradient multiplies their number.
inline constexpr size_t kMostGradientNodes = 1 << 18;

bool HasGradientNodes(const Graph& graph);

// Gives each Gradient node of an imported graph a copy of the part that it differentiates, with the
// node's inputs in place of the values that it names.
absl::Status ConnectGradientNodes(Graph& graph);

// A classifier often reads only its first or its last step. This has the nodes before it compute
// only that step, as far back as no step depends on another. A forward pass skips the other steps
// by itself, but a backward pass would multiply their zeros.
void NarrowToPickedStep(Graph& graph);

// Replaces each Gradient node of a lowered graph with the nodes that compute it. It fails, naming
// the node, if one on the way from a variable to y has no rule.
absl::Status Differentiate(Graph& graph, const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRADIENTS_DIFFERENTIATE_H_
