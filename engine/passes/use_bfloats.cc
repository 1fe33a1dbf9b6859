#include "engine/framework/fused.h"
#include "engine/passes/passes.h"

namespace ragtime {

void UseBfloats(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op == ops::kLinear) node.op = "ragtime.BfloatLinear";
    if (node.op != ops::kConv) continue;
    // A word holds two channels, so depthwise filters have nothing to gain.
    const Fact& weights = graph.fact(node.inputs[ops::kWeights]);
    if (weights.known() && weights.rank() > 1 && weights.shape[1] != 1)
      node.op = "ragtime.BfloatConv";
  }
}

}  // namespace ragtime
