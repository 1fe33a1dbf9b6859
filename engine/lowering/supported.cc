#include "engine/lowering/supported.h"

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/lowering/table.h"
#include "engine/operators/registry.h"

namespace ragtime {
namespace {

void CollectMissing(const Graph& graph, const Target& target, std::set<std::string>& missing) {
  for (const Node& node : graph.nodes) {
    if (!IsSupported(node.op) && FindLowering(node.op) == nullptr && !target.HasPlugin(node.op))
      missing.insert(absl::CEscape(node.op));
    for (const auto& [name, attribute] : node.attributes) {
      const auto* subgraph = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (subgraph != nullptr) CollectMissing(**subgraph, target, missing);
    }
  }
}

}  // namespace

absl::Status CheckOperatorsAreSupported(const Graph& graph, const Target& target) {
  std::set<std::string> missing;
  CollectMissing(graph, target, missing);
  if (missing.empty()) return absl::OkStatus();
  return Unsupported("it uses operators that Ragtime lacks: {}", absl::StrJoin(missing, ", "));
}

}  // namespace ragtime
