// A binary convolution has a limited number of possible sums. If elementwise nodes lead from it to
// another binary convolution, only the signs of their results matter, and this pass computes those
// for every sum at load. If the sign is monotonic in the sum, two thresholds for each filter
// replace the nodes.

#include <algorithm>

#include "base/status.h"
#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/passes/chain.h"
#include "engine/passes/passes.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;
using ops::BinaryConvInput;

constexpr int64_t kMostSums = 32 << 20;

bool IsUngrouped(const Node* node) {
  return node != nullptr && node->op == ops::kBinaryConv && node->Get<int64_t>("group", 1) == 1;
}

// Returns the node's outputs for every possible sum, with one row for each sum from -depth to
// depth.
Tensor AllResults(ValueInfos in, int64_t depth, int64_t filters) {
  std::vector<float> scales(filters, 1), biases(filters, 0), results;
  if (in[BinaryConvInput::kScales].present())
    std::copy_n(in[BinaryConvInput::kScales].tensor->data<float>(), filters, scales.begin());
  if (in[kBias].present()) std::copy_n(in[kBias].tensor->data<float>(), filters, biases.begin());
  results.reserve((2 * depth + 1) * filters);
  for (int64_t sum = -depth; sum <= depth; ++sum) {
    for (int64_t i = 0; i < filters; ++i)
      results.push_back(static_cast<float>(sum) * scales[i] + biases[i]);
  }
  return Tensor::Of<float>({2 * depth + 1, filters}, results);
}

struct Thresholds {
  std::vector<int32_t> values;  // The lows, and then the highs.
  std::vector<bool> negated;    // The filters whose signs fall as their sums rise.
};

std::optional<Thresholds> FindThresholds(const float* table, int64_t depth, int64_t filters,
                                         int64_t zero_sign) {
  const auto sign = [&](int64_t row, int64_t filter) {
    const float x = table[row * filters + filter];
    if (x > 0) return 1;
    if (x < 0) return -1;
    if (x == 0) return static_cast<int>(zero_sign);
    return zero_sign == 0 ? 0 : -1;  // This is how kernels::TakeSigns treats a NaN.
  };
  Thresholds found = {std::vector<int32_t>(filters, static_cast<int32_t>(-depth))};
  found.values.resize(2 * filters, static_cast<int32_t>(depth));
  for (int64_t i = 0; i < filters; ++i) found.negated.push_back(sign(0, i) > sign(2 * depth, i));
  for (int64_t row = 0; row <= 2 * depth; ++row) {
    for (int64_t i = 0; i < filters; ++i) {
      const int here = sign(row, i), rise = row > 0 ? here - sign(row - 1, i) : 0;
      if (found.negated[i] ? rise > 0 : rise < 0) return std::nullopt;
      if (here != 0) found.values[here < 0 ? i : filters + i] -= here;
    }
  }
  return found;
}

// Returns the weights as 1 and -1, with the opposite signs in the filters that are `negated`.
Tensor Signs(const Tensor& weights, bool zero_is_positive, const std::vector<bool>& negated) {
  const auto map = [=](const Tensor& rows, int64_t first,
                       const WeightBudget& budget) -> absl::StatusOr<Tensor> {
    Arena heap;
    RAGTIME_ASSIGN_OR_RETURN(Tensor signs,
                             Tensor::Allocate(DType::kFloat32, rows.shape(), heap, budget));
    const int64_t depth = CountElements(rows.shape(), 1);
    for (int64_t i = 0, size = rows.size(); i < size; ++i) {
      const float weight = rows.data<float>()[i];
      const bool is_positive = zero_is_positive ? weight >= 0 : weight > 0;
      signs.mutable_data<float>()[i] = is_positive != negated[first + i / depth] ? 1 : -1;
    }
    return signs;
  };
  std::string name = fmt::format("signs {} ", zero_is_positive);
  for (const bool each : negated) name += each ? '-' : '+';
  return DeferMap(weights, DType::kFloat32, name, map);
}

void FoldThreshold(Graph& graph, const Target& target, const Chain& chain, Node& first,
                   Node& second) {
  const ValueInfoList list = graph.InputInfos(first);
  const ValueInfos in = list;
  if (!std::all_of(in.begin() + kWeights, in.end(),
                   [](const ValueInfo& info) { return info.is_constant() || !info.present(); }))
    return;
  const Tensor stored = *in[kWeights].tensor;
  const int64_t filters = stored.shape()[0], depth = stored.size() / filters;
  if (2 * stored.size() > kMostSums) return;
  const absl::StatusOr<Tensor> table = chain.Apply(graph, target, AllResults(in, depth, filters));
  const auto thresholds = table.ok() ? FindThresholds(table->data<float>(), depth, filters,
                                                      second.Get<int64_t>("zero_sign", 0))
                                     : std::nullopt;
  if (!thresholds) return;

  const bool zero_is_positive = first.Get<int64_t>("zero_sign", 0) > 0;
  const Tensor signs = Signs(stored, zero_is_positive, thresholds->negated);
  first.inputs = {first.inputs[kX],
                  graph.AddConstant(graph.values[first.inputs[kWeights]].name, signs)};
  first.inputs.resize(BinaryConvInput::kCount, kNoValue);
  first.inputs[BinaryConvInput::kThresholds] = graph.AddConstant(
      first.name + "/thresholds", Tensor::Of<int32_t>({2, filters}, thresholds->values));
  second.inputs[kX] = first.outputs[0];
}

}  // namespace

void FoldThresholds(Graph& graph, const Target& target) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (!IsUngrouped(&node) || !graph.info(node.inputs[kWeights]).is_constant()) continue;
    const std::optional<Chain> chain =
        Chain::Find(graph, match, node.inputs[kX], /*per_column=*/true,
                    [&](ValueId id) { return IsUngrouped(match.Producer(id)); });
    if (!chain || !chain->alone() || !graph.info(chain->start()).has_rank) continue;
    FoldThreshold(graph, target, *chain,
                  graph.nodes[match.Producer(chain->start()) - graph.nodes.data()], node);
  }
}

}  // namespace ragtime
