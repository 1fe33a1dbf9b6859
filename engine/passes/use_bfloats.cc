#include "engine/framework/fused.h"
#include "engine/passes/passes.h"

namespace ragtime {

void UseBfloats(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op == ops::kLinear) node.op = ops::kBfloatLinear;
    if (node.op != ops::kConv) continue;
    // A BF16 dot product takes two input channels at once, so a depthwise filter has nothing to
    // gain.
    const ValueInfo& weights = graph.info(node.inputs[ops::kWeights]);
    if (weights.is_constant() && weights.rank() > 1 && weights.shape[1] != 1)
      node.op = ops::kBfloatConv;
  }
}

}  // namespace ragtime
