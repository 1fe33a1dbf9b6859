#include <algorithm>
#include <cmath>
#include <set>

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/passes/passes.h"
#include "kernels/f32/winograd.h"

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

bool Pays(const Tensor& weights, const ValueInfo& result) {
  // Transformed weights take five times the memory. Larger ones would cost more to read than they
  // save.
  constexpr int64_t kMostPairs = int64_t{256} * 256;
  const Shape& shape = weights.shape();
  const auto is_thin = [](const Dim& size) { return size.is_number() && size.number() < 3; };
  return result.rank() == 4 && !is_thin(result.shape[1]) && !is_thin(result.shape[2]) &&
         shape[0] * shape[1] <= kMostPairs &&
         std::min(shape[0], shape[1]) >= 2 * kernels::Winograd::kLeastChannels;
}

}  // namespace

void UseWinograd(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op != ops::kConv || node.device != Device::kCpu ||
        node.Get<int64_t>("group", 1) != 1 || !node.HasOnly("strides", 1) ||
        !node.HasOnly("dilations", 1)) {
      continue;
    }
    const Tensor* weights = graph.info(node.inputs[ops::kWeights]).tensor;
    if (weights != nullptr && weights->rank() == 4 && weights->shape()[2] == 3 &&
        weights->shape()[3] == 3 && Pays(*weights, graph.info(node.outputs[0])) &&
        !HasFewMagnitudes(*weights)) {
      node.op = ops::kWinogradConv;
    }
  }
}

}  // namespace ragtime
