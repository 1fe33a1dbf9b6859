#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/passes/passes.h"
#include "kernels/quantized/spills.h"

namespace ragtime {
namespace {

// Reads the weights in the order in which they are stored. A read that fails here fails again when
// they are packed.
std::optional<int64_t> RoomForSpills(const Tensor& weights, bool in_columns) {
  const int64_t filters = weights.shape()[in_columns ? 1 : 0];
  const int64_t taps = CountElements(weights.shape(), 2);
  kernels::SpillCounter counter(weights.size() / filters, filters, weights.dtype() == DType::kInt8);
  const auto count = [&](const Tensor& rows, int64_t first) {
    const Shape& shape = rows.shape();
    if (in_columns) {
      counter.Add({rows.data<uint8_t>(), 1, shape[0], 1, filters}, /*first=*/0, filters);
    } else {
      counter.Add({rows.data<uint8_t>(), taps, shape[1]}, first, shape[0]);
    }
    return absl::OkStatus();
  };
  if (!ForEachBlock(weights, /*step=*/8, /*budget=*/nullptr, count).ok()) return std::nullopt;
  return counter.AreFew() ? std::optional(counter.longest()) : std::nullopt;
}

}  // namespace

void CountSpills(Graph& graph, const Target& target) {
  const kernels::GemmTile& tile = *kernels::GemmTiles(target.isa, kernels::Element::kInt8).back();
  if (tile.for_small_weights == nullptr) return;
  for (Node& node : graph.nodes) {
    const bool is_linear = node.op == ops::kIntegerLinear;
    if (!is_linear && (node.op != ops::kIntegerConv || node.Get<int64_t>("group", 1) != 1))
      continue;
    const Tensor* weights = graph.info(node.inputs[ops::kWeights]).tensor;
    if (weights == nullptr || weights->rank() < 2 || weights->size() == 0) continue;
    const bool in_columns = is_linear && node.Get<int64_t>("transposed", 0) == 0;
    if (const std::optional<int64_t> room = RoomForSpills(*weights, in_columns))
      node.attributes[ops::kSpills] = *room;
  }
}

}  // namespace ragtime
