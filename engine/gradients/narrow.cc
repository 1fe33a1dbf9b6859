// NarrowToPickedStep.

#include <algorithm>
#include <map>

#include "engine/framework/axes.h"
#include "engine/gradients/differentiate.h"
#include "engine/passes/matcher.h"

namespace ragtime {
namespace {

// The first or the last index of an axis, which is counted from the end. Either also suits an
// operand that is broadcast along that axis.
struct PickedStep {
  friend bool operator==(const PickedStep&, const PickedStep&) = default;

  int axis;
  int64_t index;
};

std::optional<PickedStep> StepPickedBy(const Graph& graph, const Node& node) {
  if (node.op != "Gather") return std::nullopt;
  const int rank = graph.info(node.inputs[0]).rank();
  const absl::StatusOr<int> axis = ResolveAxis(node.Get<int64_t>("axis", 0), rank);
  const std::optional<Shape> indices = graph.info(node.inputs[1]).StaticElements();
  if (!axis.ok() || (indices != Shape{0} && indices != Shape{-1})) return std::nullopt;
  return PickedStep{*axis - rank, (*indices)[0]};
}

// Returns how many of the node's first inputs have that axis too, or 0 if the node mixes its steps.
size_t CountInputsAlong(const Graph& graph, const Node& node, int axis) {
  if (node.outputs.size() > 1 || !graph.info(node.outputs[0]).has_rank) return 0;
  if (node.IsOneOf(kOfFirstInput)) return 1;
  if (node.IsOneOf(kBroadcasting)) return node.inputs.size();
  if (node.op == "MatMul") return axis < -1 && graph.info(node.inputs[1]).rank() == 2 ? 1 : 0;
  if (node.op != "LayerNormalization") return 0;
  const std::optional<int> mixed =
      AxesFrom(node.Get<int64_t>("axis", -1), graph.info(node.inputs[0]));
  return mixed && -axis > *mixed ? node.inputs.size() : 0;
}

bool VariesAlong(const Graph& graph, ValueId id, int axis) {
  return id != kNoValue && graph.info(id).rank() >= -axis && graph.info(id).shape.end()[axis] != 1;
}

}  // namespace

void NarrowToPickedStep(Graph& graph) {
  // For each value that is read: the one step that all its readers need, if there is one.
  std::map<ValueId, std::optional<PickedStep>> needs;
  const auto read = [&](ValueId id, std::optional<PickedStep> step) {
    if (needs.try_emplace(id, step).first->second != step) needs[id].reset();
  };
  for (const Graph::Output& output : graph.outputs) read(output.value, std::nullopt);
  std::map<ValueId, PickedStep> narrowed;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    std::optional<PickedStep> step = needs[node->outputs[0]];
    size_t count = step ? CountInputsAlong(graph, *node, step->axis) : 0;
    if (count > 0) {
      narrowed[node->outputs[0]] = *step;
    } else {
      step = StepPickedBy(graph, *node);
      count = 1;
    }
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const bool follows = step && i < count && VariesAlong(graph, node->inputs[i], step->axis);
      read(node->inputs[i], follows ? step : std::nullopt);
    }
  }

  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto own = narrowed.find(node.outputs[0]);
    const size_t count =
        own != narrowed.end() ? CountInputsAlong(graph, node, own->second.axis) : 0;
    for (ValueId& input : absl::MakeSpan(node.inputs).first(count)) {
      const auto [axis, index] = own->second;
      if (narrowed.contains(input) || !VariesAlong(graph, input, axis)) continue;
      const ValueId indices = graph.AddConstant(node.name, Tensor::Of<int64_t>({1}, {index}));
      const ValueId picked = graph.AddValue(graph.values[input].name + "/step");
      graph.nodes.push_back(
          {"Gather", node.opset, node.name, {input, indices}, {picked}, {{"axis", int64_t{axis}}}});
      input = picked;
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace ragtime
