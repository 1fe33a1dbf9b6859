#include "engine/lowering/lower.h"

#include <utility>

#include "base/status.h"
#include "engine/executor/subplan.h"
#include "engine/lowering/containers/containers.h"
#include "engine/lowering/table.h"
#include "engine/lowering/widen.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"

namespace ragtime {
namespace {

absl::Status CheckOperandCounts(const Node& node, const Lowering& lowering) {
  for (size_t i = 0; i < lowering.least_inputs; ++i) {
    if (node.input(i) == kNoValue) return Invalid("input {} is missing", i);
  }
  if (node.inputs.size() > lowering.most_inputs || node.outputs.empty() ||
      node.outputs.size() > lowering.most_outputs) {
    return Invalid("it cannot have {} inputs and {} outputs", node.inputs.size(),
                   node.outputs.size());
  }
  return absl::OkStatus();
}

// Takes a file's nodes in order, and appends their lowered forms to the graph.
class Lowerer {
 public:
  Lowerer(Graph& graph, const Target& target, CompileSubgraph compile_subgraph)
      : graph_(graph),
        target_(target),
        compile_subgraph_(compile_subgraph),
        widener_(graph),
        validator_(graph, target) {}

  absl::Status LowerNode(Node node) {
    if (node.IsOneOf("If Loop")) {
      RAGTIME_RETURN_IF_ERROR(Within(node.Label(), CheckSubgraphs(graph_, node)));
      if (std::optional<std::vector<Node>> branch = InlineTakenBranch(graph_, node)) {
        expanded_ = true;
        return Within(node.Label(), LowerAll(*std::move(branch)));
      }
    }
    if (node.IsOneOf("If Loop Scan") && PassesContainers(node, containers_))
      return Within(node.Label(), Expand(node, kControlFlowOfContainers));
    if (node.op == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1) {
      containers_.Alias(node.inputs[0], node.outputs[0]);
      if (containers_.lists.contains(node.inputs[0])) return absl::OkStatus();
    }
    const bool takes_halves = node.IsOneOf("BitCast Cast CastLike If Loop Scan") ||
                              node.op == kCall || TakesContainers(node) ||
                              target_.HasPlugin(node.op);
    if (takes_halves) return Emit(std::move(node));
    return widener_.Widen(node, [this](Node widened) { return Emit(std::move(widened)); });
  }

  absl::Status LowerAll(std::vector<Node> nodes) {
    containers_.FindJoinAxes(nodes, graph_.outputs);
    for (Node& node : nodes) RAGTIME_RETURN_IF_ERROR(LowerNode(std::move(node)));
    return absl::OkStatus();
  }

  // A subgraph returns a sequence as one tensor.
  absl::Status StackOutputs() {
    for (Graph::Output& output : graph_.outputs) {
      if (!containers_.lists.contains(output.value)) continue;
      const ValueId list = std::exchange(output.value, graph_.AddValue(output.name));
      RAGTIME_RETURN_IF_ERROR(Emit({"ConcatFromSequence",
                                    Expansion::kOpset,
                                    output.name,
                                    {list},
                                    {output.value},
                                    {{"axis", int64_t{0}}, {"new_axis", int64_t{1}}}}));
    }
    return absl::OkStatus();
  }

  // Whether it may have made nodes that nothing reads.
  bool may_have_dead_nodes() const { return expanded_ || widener_.added_casts(); }

 private:
  // Appends the node if it has a kernel, and otherwise the nodes that it expands to.
  absl::Status Emit(Node node) {
    if (node.IsOneOf("If Loop")) return Within(node.Label(), LowerControlFlow(node));
    const Lowering* lowering = FindLowering(node.op);
    const auto is_list = [&](ValueId id) { return containers_.lists.contains(id); };
    if (!TakesContainers(node) && std::ranges::any_of(node.inputs, is_list))
      return Invalid("{} takes tensors, but gets a sequence", node.Label());
    if (lowering == nullptr || target_.HasPlugin(node.op) ||
        (lowering->applies != nullptr && !lowering->applies(graph_, node))) {
      return Append(std::move(node));
    }
    return Within(node.Label(), Expand(node, *lowering));
  }

  absl::Status Expand(const Node& node, const Lowering& lowering) {
    RAGTIME_RETURN_IF_ERROR(CheckOperandCounts(node, lowering));
    expanded_ = true;
    const auto emit = [this](Node part) { return Emit(std::move(part)); };
    const auto lower = [this](Node inner) { return LowerNode(std::move(inner)); };
    const Expansion::File file = {target_.weight_budget, containers_, lower};
    Expansion expansion(graph_, node, target_.isa, emit, &file);
    lowering.expand(expansion);
    return expansion.Finish();
  }

  absl::Status LowerControlFlow(Node node) {
    RAGTIME_RETURN_IF_ERROR(CheckSubgraphs(graph_, node));
    expanded_ = true;
    if (std::optional<std::vector<Node>> branch = InlineTakenBranch(graph_, node))
      return LowerAll(*std::move(branch));
    RAGTIME_RETURN_IF_ERROR(PlanSubgraphs(graph_, node, compile_subgraph_));
    return Append(std::move(node));
  }

  // Appends the node, and infers the types and shapes of its outputs.
  absl::Status Append(Node node) {
    graph_.nodes.push_back(std::move(node));
    return validator_.Visit(graph_.nodes.back()).status();
  }

  Graph& graph_;
  const Target& target_;
  const CompileSubgraph compile_subgraph_;
  Containers containers_;
  Widener widener_;
  Validator validator_;
  bool expanded_ = false;
};

}  // namespace

absl::Status Lower(Graph& graph, const Target& target, CompileSubgraph compile_subgraph) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Lowerer lowerer(graph, target, compile_subgraph);
  RAGTIME_RETURN_IF_ERROR(lowerer.LowerAll(std::move(nodes)));
  RAGTIME_RETURN_IF_ERROR(lowerer.StackOutputs());
  if (lowerer.may_have_dead_nodes()) DropDead(graph);
  return absl::OkStatus();
}

}  // namespace ragtime
