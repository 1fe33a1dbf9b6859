// Lists the supported operators, and makes the operator for a node.

#ifndef RAGTIME_ENGINE_OPERATORS_REGISTRY_H_
#define RAGTIME_ENGINE_OPERATORS_REGISTRY_H_

#include <map>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/framework/operator.h"
#include "engine/framework/target.h"
#include "engine/graph/graph.h"

namespace ragtime {

// Whether a model's file may use `op`. The fused operators are only for passes to make.
bool IsSupported(std::string_view op);
// Returns all of those operators, with the types that their main input may have.
std::map<std::string_view, TypeSet> SupportedOperators();

// Picks the kernel for the node's operator, device and element type, and checks the node's inputs,
// outputs and attributes. The inputs' types must be known.
absl::StatusOr<std::unique_ptr<Operator>> MakeOperator(const Graph& graph, const Node& node,
                                                       const Target& target);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_REGISTRY_H_
