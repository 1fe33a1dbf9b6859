#include <algorithm>
#include <cmath>
#include <set>

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/framework/narrow_weights.h"
#include "engine/passes/passes.h"
#include "kernels/winograd/winograd.h"
#include "kernels/winograd/winograd_1d.h"

namespace ragtime {
namespace {

// A network with low-bit weights relies on exact sums, as when it takes a sum's sign. Winograd's
// algorithm would round them. One filter is no proof, as training leaves some at zero.
bool HasFewMagnitudes(const Tensor& weights) {
  constexpr size_t kFew = 16;
  constexpr int64_t kFilters = 8;
  const absl::StatusOr<Tensor> filters = ReadRows(weights, 0, kFilters, /*budget=*/nullptr);
  for (int64_t row = 0; filters.ok() && row < kFilters; ++row) {
    const Tensor filter = filters->Row(row);
    std::set<double> magnitudes;
    for (int64_t i = 0; i < filter.size(); ++i) {
      if (!std::isnan(filter.DoubleAt(i))) magnitudes.insert(std::abs(filter.DoubleAt(i)));
      if (magnitudes.size() > kFew) return false;
    }
  }
  return true;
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

// In 1D, the weights are stored transformed, in FP32. If the filters could stay in 16 bits, only
// the smaller ones give that up. They go with the longer sequences, and so save the most time for
// each byte.
bool IsBetterNarrow(const Tensor& weights) {
  constexpr int64_t kMostPairs = int64_t{128} * 128;
  return weights.rank() == 3 && weights.shape()[0] * weights.shape()[1] > kMostPairs &&
         LooksNarrow(weights);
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
    if (pays && !HasFewMagnitudes(*weights) && !IsBetterNarrow(*weights))
      node.op = ops::kWinogradConv;
  }
}

}  // namespace ragtime
