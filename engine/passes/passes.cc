#include "engine/passes/passes.h"

#include <algorithm>
#include <functional>

#include "base/status.h"
#include "engine/passes/validate.h"

namespace ragtime {

absl::Status Rewrite(Graph& graph, const Target& target, int64_t& allowance) {
  const auto run = [&](Folding folding, std::initializer_list<std::function<void(Graph&)>> passes) {
    RAGTIME_RETURN_IF_ERROR(FoldConstants(graph, target, folding, allowance));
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

absl::Status Specialize(Graph& graph, const Target& target, bool rewrite) {
  if (target.precision == DType::kBfloat16) UseBfloats(graph);
  if (target.device != nullptr) RAGTIME_RETURN_IF_ERROR(Place(graph, target));
  if (!rewrite) return absl::OkStatus();
  FuseInvertedResiduals(graph);
  UseWinograd(graph);
  return absl::OkStatus();
}

}  // namespace ragtime
