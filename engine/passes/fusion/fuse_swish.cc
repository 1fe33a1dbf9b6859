// x * sigmoid(alpha * x), x * HardSigmoid(x) with a slope of 1/6, and x * clip(x + 3, 0, 6) / 6.

#include "engine/operators/elementwise/activations.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

// Whether scale * gate is the hard sigmoid of HardSwish.
bool IsHardGate(const Graph& graph, const Matcher& match, ValueId gate, double scale, ValueId x) {
  const Node* node = match.Producer(gate, "HardSigmoid");
  if (node == nullptr) node = match.Producer(gate, "Clip");
  const auto activation = node != nullptr ? ActivationOf(graph, *node) : std::nullopt;
  if (!activation) return false;
  if (node->op == "HardSigmoid") {
    return node->inputs[0] == x && scale == 1 && IsAbout(activation->alpha, 1.0 / 6) &&
           activation->beta == 0.5F;
  }
  const Node* add = match.Producer(node->inputs[0], "Add");
  if (add == nullptr || activation->alpha != 0 || activation->beta != 6 || !IsAbout(scale, 1.0 / 6))
    return false;
  const int side = add->inputs[0] == x ? 0 : 1;
  return add->inputs[side] == x && match.ScalarInput(*add, 1 - side) == 3;
}

}  // namespace

void FuseSwish(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if ((node.op != "Mul" && node.op != "Div") ||
        graph.info(node.outputs[0]).dtype != DType::kFloat32)
      continue;
    const Matcher::Factors factors = match.FactorsOf(node);
    for (size_t side = 0; factors.values.size() == 2 && side < 2; ++side) {
      const ValueId x = factors.values[side];
      const ValueId gate = factors.values[1 - side];
      if (IsHardGate(graph, match, gate, factors.scale, x)) Replace(node, "HardSwish", {x});
      const Node* sigmoid = match.Producer(gate, "Sigmoid");
      if (sigmoid == nullptr || factors.scale != 1) continue;
      const Matcher::Scaled argument =
          sigmoid->inputs[0] == x ? Matcher::Scaled{x} : match.Unscale(sigmoid->inputs[0]);
      if (argument.value == x)
        Replace(node, "Swish", {x}, {{"alpha", static_cast<float>(argument.scale)}});
    }
  }
}

}  // namespace ragtime
