#include "engine/passes/passes.h"

#include "base/status.h"
#include "engine/passes/validate.h"

namespace ragtime {

absl::Status Rewrite(Graph& graph, const Target& target) {
  const auto run = [&](std::initializer_list<void (*)(Graph&)> passes) {
    RAGTIME_RETURN_IF_ERROR(FoldConstants(graph, target));
    for (const auto pass : passes) {
      pass(graph);
      DropDead(graph);
      RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
    }
    return absl::OkStatus();
  };
  RAGTIME_RETURN_IF_ERROR(
      run({DropIdentities, MergeDuplicates, UnwrapTransposes, SimplifyReshapes, FuseLayerNorm,
           FuseGelu, FuseSwish, FuseAttention, MoveChannelsLast}));
  return run({MergeTransposes, DropIdentities, FuseProducts, MergeDuplicates});
}

}  // namespace ragtime
