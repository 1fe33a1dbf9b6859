#include "engine/passes/validate.h"

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/operators/evaluate.h"
#include "engine/operators/registry.h"

namespace ragtime {
namespace {

void CollectMissing(const Graph& graph, std::set<std::string>& missing) {
  for (const Node& node : graph.nodes) {
    if (!IsSupported(node.op)) missing.insert(absl::CEscape(node.op));
    for (const auto& [name, attribute] : node.attributes) {
      const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (subgraph != nullptr) CollectMissing(**subgraph, missing);
    }
  }
}

}  // namespace

absl::Status CheckOperators(const Graph& graph) {
  std::set<std::string> missing;
  CollectMissing(graph, missing);
  if (missing.empty()) return absl::OkStatus();
  return Unsupported("it uses operators that Ragtime lacks: {}", absl::StrJoin(missing, ", "));
}

absl::Status Validate(Graph& graph, const Target& target) {
  Validator validator(graph, target);
  for (const Node& node : graph.nodes) RAGTIME_RETURN_IF_ERROR(validator.Visit(node).status());
  return absl::OkStatus();
}

Validator::Validator(Graph& graph, const Target& target) : graph_(graph), target_(target) {
  for (const Graph::Input& input : graph.inputs) {
    for (Dim& size : graph.values[input.value].fact.shape) {
      if (!size.is_number()) size = symbols_.Fresh(Dim::kData);
    }
  }
}

absl::StatusOr<std::unique_ptr<Operator>> Validator::Visit(const Node& node) {
  absl::StatusOr<std::unique_ptr<Operator>> op = MakeOperator(graph_, node, target_);
  if (!op.ok()) return Within(node.Label(), op.status());
  absl::StatusOr<FactList> facts =
      InferFacts(**op, graph_.InputFacts(node), static_cast<int>(node.outputs.size()), symbols_);
  if (!facts.ok()) return Within(node.Label(), facts.status());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    graph_.values[node.outputs[i]].fact = std::move((*facts)[i]);
  }
  return op;
}

}  // namespace ragtime
