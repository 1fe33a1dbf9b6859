#include "engine/model/needs.h"

namespace ragtime {
namespace {

Need NeedOf(const TensorSpec& spec, const OutputRequest& request, const ItemMasks* masks) {
  const bool takes_mean = request.reduction.kind == Reduction::kMean;
  if (takes_mean || request.reduction.kind == Reduction::kMax) {
    // Only the host knows where the padding is.
    if (masks != nullptr && !masks->empty()) return {Need::kEverything};
    return {Need::kEverything, {*spec.sequence_axis}, takes_mean ? Need::kMean : Need::kMax};
  }
  const bool last = request.reduction.kind == Reduction::kLast;
  if (!last && request.reduction.kind != Reduction::kFirst) return {Need::kEverything};
  const int axis = *spec.sequence_axis;
  const std::optional<int64_t> index =
      masks != nullptr ? masks->OutermostRealStep(request.output, axis, last) : (last ? -1 : 0);
  return index ? Need{Need::kOneRow, {axis, *index}} : Need{Need::kEverything};
}

}  // namespace

Needs NeedsOf(const Model& model, absl::Span<const OutputRequest> outputs, const ItemMasks* masks) {
  const Signature& signature = model.signature();
  Needs needs(model.plan().outputs().size());
  for (const OutputRequest& request : outputs)
    needs[request.output].Add(NeedOf(signature.outputs[request.output], request, masks));
  return needs;
}

}  // namespace ragtime
