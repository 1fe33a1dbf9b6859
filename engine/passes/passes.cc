#include "engine/passes/passes.h"

#include <algorithm>
#include <functional>

#include "base/status.h"
#include "engine/operators/fused.h"
#include "engine/passes/validate.h"

namespace ragtime {

absl::Status Rewrite(Graph& graph, const Target& target) {
  const auto run = [&](Folding folding, std::initializer_list<std::function<void(Graph&)>> passes) {
    RAGTIME_RETURN_IF_ERROR(FoldConstants(graph, target, folding));
    for (const auto& pass : passes) {
      pass(graph);
      DropDead(graph);
      RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
    }
    return absl::OkStatus();
  };
  const auto on_target = [&](auto pass) {
    return [&target, pass](Graph& each) { pass(each, target); };
  };

  if (std::ranges::count(graph.nodes, "DequantizeLinear", &Node::op) > 0) {
    RAGTIME_RETURN_IF_ERROR(run(Folding::kKeepQuantized, {DropIdentities, SinkDequantize}));
    RAGTIME_RETURN_IF_ERROR(run(Folding::kKeepQuantized, {FuseQdqProducts}));
  }
  RAGTIME_RETURN_IF_ERROR(
      run(Folding::kAll,
          {DropIdentities, MergeDuplicates, UnwrapTransposes, SimplifyReshapes, FuseLayerNorm,
           FuseGelu, FuseSwish, SumMasks, FuseAttention, FuseBinary, MoveChannelsLast}));
  return run(Folding::kAll,
             {MergeTransposes, DropIdentities, FuseIntegerProducts, on_target(FoldThresholds),
              FuseProducts, on_target(FuseQuantize), DropIdentities, MergeDuplicates});
}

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
