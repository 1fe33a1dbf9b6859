#include "engine/lowering/supported.h"

#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/lowering/table.h"
#include "engine/lowering/versions.h"
#include "engine/operators/registry.h"

namespace ragtime {
namespace {

void CollectMissing(const Graph& graph, const Target& target, std::set<std::string>& missing) {
  for (const Node& node : graph.nodes) {
    const bool is_call = node.Get("plan", std::shared_ptr<const Subplan>()) != nullptr;
    if (!is_call && !IsSupported(node.op) && FindLowering(node.op) == nullptr &&
        !target.HasPlugin(node.op))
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
  std::vector<std::string> lacks = graph.lacks;
  if (!missing.empty())
    lacks.insert(lacks.begin(),
                 "it uses operators that Ragtime lacks: " + absl::StrJoin(missing, ", "));
  if (const absl::Status versions = CheckVersions(graph, target); !versions.ok())
    lacks.emplace_back(versions.message());
  return lacks.empty() ? absl::OkStatus() : Unsupported("{}", absl::StrJoin(lacks, "; "));
}

}  // namespace ragtime
