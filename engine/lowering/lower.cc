#include "engine/lowering/lower.h"

#include <utility>

#include "base/status.h"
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
    const bool takes_halves =
        node.IsOneOf("BitCast Cast CastLike If Loop Scan") || target_.HasPlugin(node.op);
    if (takes_halves) return Emit(std::move(node));
    return widener_.Widen(node, [this](Node widened) { return Emit(std::move(widened)); });
  }

  // Whether it may have made nodes that nothing reads.
  bool may_have_dead_nodes() const { return expanded_ || widener_.added_casts(); }

 private:
  // Appends the node if it has a kernel, and otherwise the nodes that it expands to.
  absl::Status Emit(Node node) {
    if (node.IsOneOf("If Loop")) return Within(node.Label(), LowerControlFlow(node));
    const Lowering* lowering = FindLowering(node.op);
    if (lowering == nullptr || target_.HasPlugin(node.op)) return Append(std::move(node));
    return Within(node.Label(), Expand(node, *lowering));
  }

  absl::Status Expand(const Node& node, const Lowering& lowering) {
    RAGTIME_RETURN_IF_ERROR(CheckOperandCounts(node, lowering));
    expanded_ = true;
    const auto emit = [this](Node part) { return Emit(std::move(part)); };
    Expansion expansion(graph_, node, target_.isa, emit);
    lowering.expand(expansion);
    return expansion.Finish();
  }

  absl::Status LowerControlFlow(Node node) {
    RAGTIME_RETURN_IF_ERROR(CheckSubgraphs(graph_, node));
    expanded_ = true;
    if (std::optional<std::vector<Node>> branch = InlineTakenBranch(graph_, node)) {
      for (Node& inner : *branch) RAGTIME_RETURN_IF_ERROR(LowerNode(std::move(inner)));
      return absl::OkStatus();
    }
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
  Widener widener_;
  Validator validator_;
  bool expanded_ = false;
};

}  // namespace

absl::Status Lower(Graph& graph, const Target& target, CompileSubgraph compile_subgraph) {
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  Lowerer lowerer(graph, target, compile_subgraph);
  for (Node& node : nodes) RAGTIME_RETURN_IF_ERROR(lowerer.LowerNode(std::move(node)));
  if (lowerer.may_have_dead_nodes()) DropDead(graph);
  return absl::OkStatus();
}

}  // namespace ragtime
