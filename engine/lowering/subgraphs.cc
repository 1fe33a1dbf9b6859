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

// A Loop's body starts with two inputs: the iteration number and the condition. They are scalars,
// unless the body declares them as lists of one.
ValueInfo LoopControlInfo(size_t position, const ValueInfo& declared) {
  return {.dtype = position == 0 ? DType::kInt64 : DType::kBool,
          .shape = declared.rank() == 1 ? Dims{1} : Dims()};
}

// Makes a captured value a constant of the subgraph if its elements are known at load, and returns
// whether they are.
bool CaptureAsConstant(const Value& outer, Value& inner) {
  if (outer.constant) {
    inner = outer;
    return true;
  }
  std::optional<Tensor> sizes = TensorFromSymbolicValues(outer.info);
  if (!sizes) return false;
  inner.SetConstant(*std::move(sizes));
  return true;
}

// Gives the inputs of `inner` the types and shapes of the node's inputs, from `first` on. The
// loop-carried values at the positions in `unranked` get no rank. The result has no plan yet.
Subplan Bind(const Graph& graph, const Node& node, size_t first, const std::set<size_t>& unranked,
             Graph& inner) {
  const std::vector<Graph::Input> inputs = std::exchange(inner.inputs, {});
  const size_t first_capture = inputs.size() - inner.captures;
  Subplan subplan;
  subplan.carried = static_cast<int64_t>(first_capture) - 2;
  subplan.depth = DepthWithin(inner);
  for (const Graph::Output& output : inner.outputs) subplan.joined.push_back(output.is_joined);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Value& value = inner.values[inputs[i].value];
    const bool is_captured = i >= first_capture;
    if (i < 2 && !is_captured) {
      value.info = LoopControlInfo(i, value.info);
    } else {
      const Value& outer = graph.values[node.inputs[first + i]];
      if (is_captured && CaptureAsConstant(outer, value)) continue;
      value.info = {
          .dtype = outer.info.dtype, .has_rank = outer.info.has_rank, .shape = outer.info.shape};
      // A loop-carried value may change its sizes from one iteration to the next.
      if (!is_captured) std::ranges::fill(value.info.shape, Dim::Unknown());
      if (unranked.contains(i)) value.info = {.dtype = outer.info.dtype, .has_rank = false};
    }
    inner.inputs.push_back(inputs[i]);
    subplan.inputs.push_back(static_cast<int>(first + i));
  }
  inner.captures = 0;
  return subplan;
}

// Adds the positions of the loop-carried values whose rank one iteration changes. Returns whether
// there are any.
bool FindRankChanges(const Subplan& body, std::set<size_t>& positions) {
  const size_t before = positions.size();
  for (int64_t i = 0; i < body.carried; ++i) {
    const ValueInfo& taken = body.plan->info(body.plan->inputs()[2 + i]);
    const ValueInfo& returned = body.plan->info(body.plan->outputs()[1 + i]);
    if (taken.has_rank && returned.has_rank && taken.rank() != returned.rank())
      positions.insert(2 + i);
  }
  return positions.size() > before;
}

Subplan PlanSubgraph(const Graph& graph, const Node& node, const std::string& name,
                     CompileSubgraph compile) {
  const size_t first = name == "body" ? 0 : FirstInputOf(node, name == "then_branch");
  std::set<size_t> unranked;
  const auto plan = [&] {
    Graph inner = *SubgraphOf(node, name.c_str());
    Subplan subplan = Bind(graph, node, first, unranked, inner);
    subplan.plan = Within(name, compile(std::move(inner)));
    return subplan;
  };
  Subplan subplan = plan();

  // An iteration can change a rank, as when it adds a list of one to a scalar. The body is then
  // planned again for any rank. That is skipped if subgraphs are nested deeply within it, since the
  // work would double at each level.
  constexpr int kMostDepth = 2;
  if (!subplan.plan.ok() || subplan.depth > kMostDepth || !FindRankChanges(subplan, unranked))
    return subplan;
  Subplan general = plan();
  // A lack of memory or a failed read says nothing about the body, and must fail the load.
  const absl::Status status = general.plan.status();
  const bool is_refused = !status.ok() && !IsOutOfMemory(status) && !absl::IsAborted(status);
  return is_refused ? std::move(subplan) : std::move(general);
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
  return Invalid("a condition must be BOOL, and a trip count INT64");
}

InlinedGraph CopyInto(Graph& graph, const Graph& inner, absl::Span<const ValueId> inputs) {
  std::vector<ValueId> ids;
  for (const Value& value : inner.values) {
    ids.push_back(static_cast<ValueId>(graph.values.size()));
    graph.values.push_back(value);
  }
  for (size_t i = 0; i < inner.inputs.size(); ++i) ids[inner.inputs[i].value] = inputs[i];
  InlinedGraph inlined = {inner.nodes};
  for (Node& node : inlined.nodes) {
    for (std::vector<ValueId>* list : {&node.inputs, &node.outputs}) {
      for (ValueId& id : *list) id = id == kNoValue ? id : ids[id];
    }
  }
  for (const Graph::Output& output : inner.outputs) inlined.outputs.push_back(ids[output.value]);
  return inlined;
}

std::optional<std::vector<Node>> InlineTakenBranch(Graph& graph, const Node& node) {
  const std::optional<Shape> condition =
      node.op == "If" ? graph.info(node.inputs[0]).StaticElements() : std::nullopt;
  if (!condition || condition->size() != 1) return std::nullopt;
  const bool then = (*condition)[0] != 0;
  const Subgraph branch = SubgraphOf(node, then ? "then_branch" : "else_branch");

  auto [nodes, outputs] =
      CopyInto(graph, *branch, absl::MakeSpan(node.inputs).subspan(FirstInputOf(node, then)));
  for (size_t i = 0; i < node.outputs.size(); ++i)
    nodes.push_back({"Identity", node.opset, node.name, {outputs[i]}, {node.outputs[i]}});
  return nodes;
}

absl::Status PlanSubgraphs(const Graph& graph, Node& node, CompileSubgraph compile) {
  Attributes planned;
  std::vector<bool> needed(node.inputs.size());
  for (const auto& [name, attribute] : node.attributes) {
    Subplan subplan = PlanSubgraph(graph, node, name, compile);
    // Exporters write branches for shapes that never occur, and such a branch may be invalid. It
    // fails only the items that take it.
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
