#include "engine/lowering/subgraphs.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "engine/executor/subplan.h"
#include "engine/framework/evaluate.h"

namespace ragtime {
namespace {

using Subgraph = std::shared_ptr<const Graph>;

Subgraph SubgraphOf(const Node& node, const char* name) { return node.Get(name, Subgraph()); }

int DepthWithin(const Graph& graph) {
  int depth = 0;
  for (const Node& node : graph.nodes) {
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute))
        depth = std::max(depth, 1 + DepthWithin(**inner));
    }
  }
  return depth;
}

// An If's captures come after its condition, those of the else branch first.
size_t FirstInputOf(const Node& node, bool then) {
  return 1 + (then ? SubgraphOf(node, "else_branch")->captures : 0);
}

// Has the inputs of `inner` stand for those of `node`, from `first` on. The values that a loop
// carries at the places `unranked` may change their ranks.
Subplan Bind(const Graph& graph, const Node& node, size_t first, const std::set<size_t>& unranked,
             Graph& inner) {
  Subplan subplan;
  const size_t own = inner.inputs.size() - inner.captures;
  subplan.carried = static_cast<int64_t>(own) - 2;
  subplan.depth = DepthWithin(inner);
  for (size_t i = 0; const Graph::Input& input : std::exchange(inner.inputs, {})) {
    const size_t place = i++;
    Value& value = inner.values[input.value];
    if (place < 2 && place < own) {  // A loop's turn, and whether it goes on.
      // They are scalars, unless the body declares them as lists of one.
      const Dims shape = value.info.rank() == 1 ? Dims{1} : Dims();
      value.info = {.dtype = place == 0 ? DType::kInt64 : DType::kBool, .shape = shape};
    } else if (const Value& outer = graph.values[node.inputs[first + place]];
               place >= own && outer.constant) {
      value = outer;
      continue;
    } else if (std::optional<Tensor> sizes =
                   place >= own ? TensorFromSymbolicValues(outer.info) : std::nullopt) {
      value.SetConstant(*std::move(sizes));
      continue;
    } else {
      value.info = {
          .dtype = outer.info.dtype, .has_rank = outer.info.has_rank, .shape = outer.info.shape};
      // What a loop carries may change its sizes.
      if (place < own) std::ranges::fill(value.info.shape, Dim::Unknown());
      if (unranked.contains(place)) value.info = {.dtype = outer.info.dtype, .has_rank = false};
    }
    inner.inputs.push_back(input);
    subplan.inputs.push_back(static_cast<int>(first + place));
  }
  inner.captures = 0;
  return subplan;
}

// Adds the places among a loop's inputs whose values one turn gives another rank. Returns whether
// there are any.
bool FindRankChanges(const Subplan& body, std::set<size_t>& places) {
  const size_t before = places.size();
  for (int64_t i = 0; i < body.carried; ++i) {
    const ValueInfo& taken = body.plan->info(body.plan->inputs()[2 + i]);
    const ValueInfo& returned = body.plan->info(body.plan->outputs()[1 + i]);
    if (taken.has_rank && returned.has_rank && taken.rank() != returned.rank())
      places.insert(2 + i);
  }
  return places.size() > before;
}

Subplan PlanSubgraph(const Graph& graph, const Node& node, const std::string& name,
                     absl::FunctionRef<absl::StatusOr<Plan>(Graph)> compile) {
  const size_t first = name == "body" ? 0 : FirstInputOf(node, name == "then_branch");
  std::set<size_t> unranked;
  const auto plan = [&] {
    Graph inner = *SubgraphOf(node, name.c_str());
    Subplan subplan = Bind(graph, node, first, unranked, inner);
    subplan.plan = Within(name, compile(std::move(inner)));
    return subplan;
  };
  Subplan subplan = plan();

  // A scalar to which a turn adds a list of one comes back as such a list. The body is then planned
  // again for any rank, unless it lies around so many loops that the work would multiply.
  constexpr int kMostDepth = 2;
  if (!subplan.plan.ok() || subplan.depth > kMostDepth || !FindRankChanges(subplan, unranked))
    return subplan;
  Subplan general = plan();
  return general.plan.ok() ? std::move(general) : std::move(subplan);
}

}  // namespace

absl::Status CheckSubgraphs(const Graph& graph, const Node& node) {
  const auto own_inputs = [](const Subgraph& inner) {
    return std::ssize(inner->inputs) - inner->captures;
  };
  bool fits = false;
  size_t optional = 0;
  if (node.op == "If") {
    const Subgraph then = SubgraphOf(node, "then_branch"),
                   otherwise = SubgraphOf(node, "else_branch");
    const auto is_branch = [&](const Subgraph& inner) {
      return inner != nullptr && own_inputs(inner) == 0 &&
             inner->outputs.size() >= node.outputs.size();
    };
    fits = node.attributes.size() == 2 && is_branch(then) && is_branch(otherwise) &&
           node.inputs.size() == FirstInputOf(node, true) + then->captures;
  } else if (const Subgraph body = SubgraphOf(node, "body")) {
    optional = 2;
    fits = node.attributes.size() == 1 && own_inputs(body) >= 2 &&
           node.inputs.size() == body->inputs.size() &&
           std::ssize(body->outputs) >= own_inputs(body) - 1 &&
           body->outputs.size() > node.outputs.size();
  }
  if (!fits || node.outputs.empty() ||
      std::count(node.inputs.begin() + static_cast<ptrdiff_t>(optional), node.inputs.end(),
                 kNoValue) > 0) {
    return Invalid("its inputs, outputs and attributes do not match its subgraphs");
  }
  const auto is = [&](size_t i, DType dtype) {
    return node.inputs[i] == kNoValue || graph.info(node.inputs[i]).dtype == dtype;
  };
  if (node.op == "If" ? is(0, DType::kBool) : is(0, DType::kInt64) && is(1, DType::kBool))
    return absl::OkStatus();
  return Invalid("a condition must be BOOL, and a count of turns INT64");
}

std::optional<std::vector<Node>> InlineTakenBranch(Graph& graph, const Node& node) {
  const std::optional<Shape> condition =
      node.op == "If" ? graph.info(node.inputs[0]).StaticElements() : std::nullopt;
  if (!condition || condition->size() != 1) return std::nullopt;
  const bool then = (*condition)[0] != 0;
  const Subgraph branch = SubgraphOf(node, then ? "then_branch" : "else_branch");

  std::vector<ValueId> ids;
  for (const Value& value : branch->values) {
    ids.push_back(static_cast<ValueId>(graph.values.size()));
    graph.values.push_back(value);
  }
  for (size_t i = 0; i < branch->inputs.size(); ++i)
    ids[branch->inputs[i].value] = node.inputs[FirstInputOf(node, then) + i];
  std::vector<Node> nodes = branch->nodes;
  for (Node& inner : nodes) {
    for (std::vector<ValueId>* list : {&inner.inputs, &inner.outputs}) {
      for (ValueId& id : *list) id = id == kNoValue ? id : ids[id];
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    nodes.push_back(
        {"Identity", node.opset, node.name, {ids[branch->outputs[i].value]}, {node.outputs[i]}});
  }
  return nodes;
}

absl::Status PlanSubgraphs(const Graph& graph, Node& node,
                           absl::FunctionRef<absl::StatusOr<Plan>(Graph)> compile) {
  Attributes planned;
  std::vector<bool> needed(node.inputs.size());
  for (const auto& [name, attribute] : node.attributes) {
    Subplan subplan = PlanSubgraph(graph, node, name, compile);
    // Exporters write branches for shapes that cannot come, and those may make no sense.
    if (name == "body" || !absl::IsInvalidArgument(subplan.plan.status()))
      RAGTIME_RETURN_IF_ERROR(subplan.plan.status());
    for (const int input : subplan.inputs) needed[input] = true;
    planned[name] = std::make_shared<const Subplan>(std::move(subplan));
  }
  for (size_t i = 1; i < needed.size(); ++i) {
    if (!needed[i]) node.inputs[i] = kNoValue;
  }
  node.attributes = std::move(planned);
  return absl::OkStatus();
}

}  // namespace ragtime
