// The passes for QDQ models, which mark what is quantised with a DequantizeLinear before each float
// operator.

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "engine/framework/deferred.h"
#include "engine/framework/fused.h"
#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "engine/passes/quantized/quant_params.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;
using ops::IntegerInput;

constexpr const char* kDequantize = "DequantizeLinear";
constexpr int64_t kMostInSum = std::numeric_limits<int32_t>::max();

// Whether the node only selects elements of its first input, by their positions or by comparing
// them.
bool OnlyPicks(const Node& node) {
  if (node.op == "Resize") {
    return node.Get<std::string>("mode", "nearest") == "nearest" &&
           node.Get<std::string>("coordinate_transformation_mode", "") != "tf_crop_and_resize";
  }
  return node.op == "MaxPool"
             ? node.outputs.size() == 1
             : node.IsOneOf("Flatten Gather Reshape Slice Split Squeeze Transpose Unsqueeze");
}

// Returns the scale for each index of `axis`, if the node is a DequantizeLinear of constants whose
// scales vary along no other axis.
std::optional<std::vector<float>> ScalesAlong(const Graph& graph, const Node* node, int axis) {
  const ValueInfoList in = node != nullptr ? graph.InputInfos(*node) : ValueInfoList();
  if (in.empty() ||
      !std::ranges::all_of(
          in, [](const ValueInfo& info) { return info.is_constant() || !info.present(); }) ||
      axis >= in[0].rank()) {
    return std::nullopt;
  }
  const Tensor& given = *in[1].tensor;
  const auto own_axis = node->Get<int64_t>("axis", 1);
  if (given.size() != 1 && (node->Get<int64_t>("block_size", 0) != 0 ||
                            (own_axis != axis && own_axis != axis - in[0].rank()))) {
    return std::nullopt;
  }
  std::vector<float> scales(in[0].shape[axis].number());
  for (int64_t i = 0; i < std::ssize(scales); ++i)
    scales[i] = given.data<float>()[i % given.size()];
  return scales;
}

// Whether a bias is dequantised from INT32 with these scales and no zero point, so that its
// integers can be added to the sums.
bool CanAddToSums(const Graph& graph, const Node* bias, const std::vector<float>& scales) {
  const std::optional<std::vector<float>> own = ScalesAlong(graph, bias, 0);
  if (!own || graph.info(bias->inputs[0]).dtype != DType::kInt32 ||
      !std::ranges::equal(*own, scales, IsAbout))
    return false;
  const Tensor* zeros = bias->input(2) != kNoValue ? graph.info(bias->inputs[2]).tensor : nullptr;
  return zeros == nullptr || std::count(zeros->data<int32_t>(),
                                        zeros->data<int32_t>() + zeros->size(), 0) == zeros->size();
}

// Returns a bound on the magnitude of any filter's INT32 sum. `weights` is the DequantizeLinear of
// a constant whose filters lie along `axis`.
int64_t LargestSum(const Graph& graph, const QuantParams& x, const Node& weights, int axis) {
  constexpr int64_t kByteRange = 255;
  const Tensor& stored = *graph.info(weights.inputs[0]).tensor;
  const int64_t filters = stored.shape()[axis];
  const int64_t depth = stored.size() / filters;
  // This bound reads no weights, and leaves room for any usual bias.
  if (const int64_t bound = depth * kByteRange * kByteRange; bound < kMostInSum / 2) return bound;

  const Tensor* zeros =
      weights.input(2) != kNoValue ? graph.info(weights.inputs[2]).tensor : nullptr;
  std::vector<int64_t> totals(filters);
  const auto add_up = [&](const Tensor& rows, int64_t first) {
    for (int64_t i = 0, size = rows.size(); i < size; ++i) {
      const int64_t filter = axis == 0 ? first + i / depth : i % filters;
      const int64_t zero = zeros != nullptr ? zeros->IntAt(filter % zeros->size()) : 0;
      totals[filter] += std::abs(rows.IntAt(i) - zero);
    }
    return absl::OkStatus();
  };
  if (!ForEachBlock(stored, /*step=*/1, /*budget=*/nullptr, add_up).ok()) return kMostInSum + 1;
  const int64_t above_lowest = x.zero + (x.dtype == DType::kInt8 ? 128 : 0);
  return std::ranges::max(totals) * std::max(above_lowest, kByteRange - above_lowest);
}

bool IsWithin(const Tensor& integers, int64_t bound) {
  return std::all_of(integers.data<int32_t>(), integers.data<int32_t>() + integers.size(),
                     [&](int64_t value) { return std::abs(value) <= bound; });
}

void FuseProduct(Graph& graph, const Matcher& match, Node& node) {
  const bool convolves = node.op == "Conv";
  const bool transposed = node.Get<int64_t>("transB", 0) != 0;
  const Node* x = match.Producer(node.inputs[0], kDequantize);
  const Node* weights = match.Producer(node.inputs[1], kDequantize);
  const std::optional<QuantParams> params = QuantParams::Of(graph, x);
  const int filter_axis = convolves || transposed ? 0 : 1;
  std::optional<std::vector<float>> scales = ScalesAlong(graph, weights, filter_axis);
  if (!params || !scales || !graph.info(node.outputs[0]).has_rank) return;
  const ValueInfo stored = graph.info(weights->inputs[0]);
  const ValueId bias = node.input(2);
  if (!kInt8Types.Has(stored.dtype) || stored.tensor->size() == 0 ||
      (!convolves && stored.rank() != 2) || node.Get<int64_t>("transA", 0) != 0 ||
      node.Get("alpha", 1.0F) != 1 || node.Get("beta", 1.0F) != 1 ||
      (bias != kNoValue && graph.info(bias).shape != Dims{std::ssize(*scales)})) {
    return;
  }

  // The graph as written sums floats, which do not wrap around. So a product that could overflow
  // stays as it is, and a bias that could make it overflow is added as a float.
  const int64_t room_for_bias = kMostInSum - LargestSum(graph, *params, *weights, filter_axis);
  if (room_for_bias < 0) return;

  for (float& scale : *scales) scale *= params->scale;
  std::vector<ValueId> inputs = {x->inputs[0], weights->inputs[0], bias};
  inputs.resize(IntegerInput::kCount, kNoValue);
  inputs[IntegerInput::kXZeroPoint] = x->input(2);
  inputs[IntegerInput::kWeightZeroPoint] = weights->input(2);
  const Node* dequantize_bias = match.Producer(bias, kDequantize);
  if (CanAddToSums(graph, dequantize_bias, *scales) &&
      IsWithin(*graph.info(dequantize_bias->inputs[0]).tensor, room_for_bias)) {
    inputs[kBias] = kNoValue;
    inputs[IntegerInput::kOffsets] = dequantize_bias->inputs[0];
  }
  inputs[IntegerInput::kScales] =
      graph.AddConstant(node.name + "/scales", Tensor::Of<float>({std::ssize(*scales)}, *scales));
  Attributes attributes =
      convolves ? node.attributes : Attributes{{"transposed", int64_t{transposed}}};
  attributes["to"] = static_cast<int64_t>(DType::kFloat32);
  Replace(node, convolves ? ops::kIntegerConv : ops::kIntegerLinear, inputs, attributes);
}

}  // namespace

void SinkDequantize(Graph& graph) {
  std::map<ValueId, Node> dequantizers;  // The keys are their outputs.
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto found = OnlyPicks(node) ? dequantizers.find(node.inputs[0]) : dequantizers.end();
    if (node.op == kDequantize && QuantParams::Of(graph, &node))
      dequantizers[node.outputs[0]] = node;
    graph.nodes.push_back(node);
    if (found == dequantizers.end()) continue;
    const size_t picker = graph.nodes.size() - 1;
    graph.nodes[picker].inputs[0] = found->second.inputs[0];
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      Node after = found->second;
      after.inputs[0] = graph.nodes[picker].outputs[i] =
          graph.AddValue(graph.values[node.outputs[i]].name + "/bytes");
      after.outputs[0] = node.outputs[i];
      graph.nodes.push_back(dequantizers[node.outputs[i]] = after);
    }
  }
}

void FuseQdqProducts(Graph& graph) {
  const Matcher match(graph);
  std::vector<size_t> convolutions;
  for (Node& node : graph.nodes) {
    if (!node.IsOneOf("Conv Gemm MatMul")) continue;
    FuseProduct(graph, match, node);
    if (node.op == ops::kIntegerConv) convolutions.push_back(&node - graph.nodes.data());
  }
  WrapInTransposes(graph, convolutions);
}

}  // namespace ragtime
