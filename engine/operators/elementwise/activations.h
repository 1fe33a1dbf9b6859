// The operators that kernels::Activation can stand for.

#ifndef RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ACTIVATIONS_H_
#define RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ACTIVATIONS_H_

#include <optional>

#include "engine/graph/graph.h"
#include "kernels/f32/activation.h"

namespace ragtime {

// Nothing if the node is no activation, or has parameters that are not constants. A PRelu of
// several slopes comes without them.
std::optional<kernels::Activation> ActivationOf(const Graph& graph, const Node& node);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_ELEMENTWISE_ACTIVATIONS_H_
