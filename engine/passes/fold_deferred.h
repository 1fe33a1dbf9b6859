#ifndef RAGTIME_ENGINE_PASSES_FOLD_DEFERRED_H_
#define RAGTIME_ENGINE_PASSES_FOLD_DEFERRED_H_

#include <memory>
#include <optional>

#include "engine/framework/operator.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Returns the output of a Transpose, a Cast or a DequantizeLinear of weights as a deferred tensor,
// or nullopt for any other node. The node must be validated, and its inputs must be constants.
std::optional<Tensor> FoldDeferred(const Graph& graph, const Node& node,
                                   const std::shared_ptr<const Operator>& op);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_PASSES_FOLD_DEFERRED_H_
