// The operators that kernels::Activation can stand for.

#ifndef RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ACTIVATIONS_H_
#define RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ACTIVATIONS_H_

#include <optional>

#include "engine/graph/graph.h"
#include "kernels/f32/activation.h"

namespace ragtime {

// Returns nullopt if the node is not an activation, or has parameters that are not constants. The
// result for a PRelu with several slopes does not include the slopes.
std::optional<kernels::Activation> ActivationOf(const Graph& graph, const Node& node);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ACTIVATIONS_H_
