#include <algorithm>
#include <cmath>
#include <set>

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/passes/passes.h"
#include "kernels/f32/winograd.h"
#include "kernels/f32/winograd_1d.h"

namespace ragtime {
namespace {

// A network with low-bit weights relies on exact sums, as when it takes a sum's sign. Winograd's
// algorithm would round them.
bool HasFewMagnitudes(const Tensor& weights) {
  constexpr size_t kFew = 16;
  const absl::StatusOr<Tensor> filter = ReadRows(weights, 0, 1, /*budget=*/nullptr);
  std::set<double> magnitudes;
  for (int64_t i = 0; filter.ok() && i < filter->size() && magnitudes.size() <= kFew; ++i) {
    if (!std::isnan(filter->DoubleAt(i))) magnitudes.insert(std::abs(filter->DoubleAt(i)));
  }
  return magnitudes.size() <= kFew;
}

// Transformed weights take three to five times the memory. Larger ones would cost more to read than
// they save. With smaller ones, the transforms cost as much as is saved.
bool HasMediumSize(const Shape& weights, int64_t least_channels) {
  constexpr int64_t kLeastPairs = int64_t{32} * 32;
  constexpr int64_t kMostPairs = int64_t{256} * 256;
  const int64_t pairs = weights[0] * weights[1];
  return std::min(weights[0], weights[1]) >= least_channels && pairs >= kLeastPairs &&
         pairs <= kMostPairs;
}

bool IsBelow(const Dim& size, int64_t least) { return size.is_number() && size.number() < least; }

bool PaysIn1d(const Shape& weights, const ValueInfo& result) {
  using kernels::Winograd1d;
  return weights.size() == 3 && weights[2] >= 3 && result.rank() == 3 &&
         !IsBelow(result.shape[1], Winograd1d::kLeastOutputs) &&
         HasMediumSize(weights, Winograd1d::kLeastChannels);
}

bool PaysIn2d(const Node& node, const Shape& weights, const ValueInfo& result) {
  return weights.size() == 4 && weights[2] == 3 && weights[3] == 3 &&
         node.HasOnly("dilations", 1) && result.rank() == 4 && !IsBelow(result.shape[1], 3) &&
         !IsBelow(result.shape[2], 3) && HasMediumSize(weights, kernels::Winograd::kLeastChannels);
}

}  // namespace

void UseWinograd(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != ops::kConv || node.device != Device::kCpu ||
        node.Get<int64_t>("group", 1) != 1 || !node.HasOnly("strides", 1)) {
      continue;
    }
    const Tensor* weights = graph.info(node.inputs[ops::kWeights]).tensor;
    if (weights == nullptr) continue;
    const ValueInfo& result = graph.info(node.outputs[0]);
    const bool pays =
        PaysIn1d(weights->shape(), result) || PaysIn2d(node, weights->shape(), result);
    if (pays && !HasFewMagnitudes(*weights)) node.op = ops::kWinogradConv;
  }
}

}  // namespace ragtime
