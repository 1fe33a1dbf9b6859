#include "engine/passes/passes.h"

#include "base/status.h"
#include "engine/passes/validate.h"

namespace ragtime {

absl::Status Rewrite(Graph& graph, const Target& target) {
  RAGTIME_RETURN_IF_ERROR(FoldConstants(graph, target));
  for (const auto pass : {DropIdentities, MergeDuplicates, UnwrapTransposes, SimplifyReshapes,
                          FuseLayerNorm, FuseGelu, FuseAttention, FuseLinear, MergeDuplicates}) {
    pass(graph);
    DropDead(graph);
    RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
  }
  return absl::OkStatus();
}

}  // namespace ragtime
