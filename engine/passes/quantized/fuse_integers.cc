// Fuses the nodes that follow an int8 matrix multiplication or convolution, and the elementwise
// nodes between two of them.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/framework/fused.h"
#include "engine/passes/chain.h"
#include "engine/passes/passes.h"
#include "engine/passes/quantized/quant_params.h"
#include "kernels/f32/activation.h"

namespace ragtime {
namespace {

using enum ops::ProductInput;
using ops::IntegerInput;

bool IsOneNumber(const ValueInfo& info) { return info.has_rank && NumElements(info.shape) == 1; }

const Node* IntegerProduct(const Matcher& match, ValueId value) {
  const Node* linear = match.SoleProducer(value, ops::kIntegerLinear);
  return linear != nullptr ? linear : match.SoleProducer(value, ops::kIntegerConv);
}

void StartIntegerLinear(const Graph& graph, Node& node) {
  const ValueInfoList list = graph.InputInfos(node);
  const ValueInfos in = list;
  if (!in[1].is_constant() || in[1].rank() != 2 || in[1].tensor->size() == 0 ||
      !IsOneNumber(in[2]) || (in[3].present() && !in[3].is_constant()))
    return;
  std::vector<ValueId> inputs = {node.inputs[0], node.inputs[1]};
  inputs.resize(IntegerInput::kCount, kNoValue);
  inputs[IntegerInput::kXZeroPoint] = node.input(2);
  inputs[IntegerInput::kWeightZeroPoint] = node.input(3);
  Replace(node, ops::kIntegerLinear, inputs,
          {{"transposed", int64_t{0}}, {"to", static_cast<int64_t>(DType::kInt32)}});
}

// Makes `fused` also do what `node` does to its input `side`. Returns false if it cannot, and
// `fused` must then be discarded.
bool Absorb(const Graph& graph, const Matcher& match, const Node& node, int side, Node& fused) {
  const ValueInfo& sums = graph.info(node.inputs[side]);
  if (node.op == "Cast") {
    fused.attributes["to"] = static_cast<int64_t>(DType::kFloat32);
    return sums.dtype == DType::kInt32 && graph.info(node.outputs[0]).dtype == DType::kFloat32;
  }
  const ValueId other = node.inputs[1 - side];
  const auto fits = [&](ValueId id) {
    return IsPerColumn(graph.info(id), sums, /*allow_scalar=*/true);
  };
  if (sums.dtype == DType::kInt32) {
    if (node.op != "Add" || !fits(other) || fused.inputs[IntegerInput::kOffsets] != kNoValue) {
      return false;
    }
    fused.inputs[IntegerInput::kOffsets] = other;
    return true;
  }

  // This matches a Mul by the item's dynamic scale, which may itself be multiplied by the weights'
  // scales.
  if (node.op != "Mul" || fused.inputs[kBias] != kNoValue ||
      fused.inputs[IntegerInput::kScales] != kNoValue ||
      fused.inputs[IntegerInput::kXScale] != kNoValue)
    return false;
  fused.inputs[IntegerInput::kXScale] = other;
  if (const Node* both = match.Producer(other, "Mul")) {
    const int weights = fits(both->inputs[0]) ? 0 : 1;
    if (fits(both->inputs[weights])) {
      fused.inputs[IntegerInput::kScales] = both->inputs[weights];
      fused.inputs[IntegerInput::kXScale] = both->inputs[1 - weights];
    }
  }
  const ValueInfo& scale = graph.info(fused.inputs[IntegerInput::kXScale]);
  return !scale.is_constant() && IsOneNumber(scale) && scale.rank() <= sums.rank();
}

void AbsorbQuantize(Graph& graph, const Node& product, const QuantParams& params, Node& node) {
  kernels::Activation activation = product.Get(ops::kActivation, kernels::Activation());
  const ValueInfoList in = graph.InputInfos(product);
  const ValueInfo& sums = graph.info(product.outputs[0]);
  if (in[kResidual].present() || in[IntegerInput::kXScale].present() || !activation.only_bounds() ||
      in[IntegerInput::kScales].present() != in[IntegerInput::kScales].is_constant() ||
      in[kBias].present() != in[kBias].is_constant() || sums.rank() == 0 ||
      !sums.shape.back().is_number()) {
    return;
  }
  Node fused = product;
  const int64_t columns = sums.shape.back().number();
  for (const auto& [input, fallback] :
       {std::pair<int, float>(IntegerInput::kScales, 1), {kBias, 0}}) {
    std::vector<float> values(columns, fallback);
    for (int64_t i = 0; i < columns; ++i) {
      if (const Tensor* given = in[input].tensor)
        values[i] = given->data<float>()[i % given->size()];
      values[i] /= params.scale;
      // An infinite scale would turn a sum of zero into NaN.
      if (!std::isfinite(values[i])) return;
    }
    fused.inputs[input] = graph.AddConstant(fused.name + (input == kBias ? "/bias" : "/scales"),
                                            Tensor::Of<float>({columns}, values));
  }
  if (product.attributes.contains(ops::kActivation)) {
    activation.alpha /= params.scale;
    activation.beta /= params.scale;
    fused.attributes[ops::kActivation] = activation;
  }
  fused.attributes["to"] = static_cast<int64_t>(params.dtype);
  fused.attributes["zero"] = params.zero;
  fused.outputs = node.outputs;
  node = std::move(fused);
}

void FuseTwoOperands(const Graph& graph, const Matcher& match, const QuantParams& result,
                     Node& node) {
  using enum kernels::BinaryFunction;
  for (const auto& [op, function] : {std::pair("Add", kAdd), {"Sub", kSub}, {"Mul", kMul}}) {
    const Node* arithmetic = match.SoleProducer(node.inputs[0], op);
    if (arithmetic == nullptr) continue;
    const Node* left = match.Producer(arithmetic->inputs[0], "DequantizeLinear");
    const Node* right = match.Producer(arithmetic->inputs[1], "DequantizeLinear");
    const std::optional<QuantParams> a = QuantParams::Of(graph, left),
                                     b = QuantParams::Of(graph, right);
    if (!a || !b) return;
    Replace(node, "ragtime.ByteArithmetic", {left->inputs[0], right->inputs[0]},
            {{"function", static_cast<int64_t>(function)},
             {"to", static_cast<int64_t>(result.dtype)},
             {"scales", std::vector{a->scale, b->scale, result.scale}},
             {"zeros", Shape{a->zero, b->zero, result.zero}}});
    return;
  }
}

void FuseTable(const Graph& graph, const Matcher& match, const Target& target, Node& node) {
  const std::optional<Chain> chain = Chain::Find(
      graph, match, node.outputs[0], /*per_column=*/false,
      [&](ValueId id) { return id != node.outputs[0] && kInt8Types.Has(graph.info(id).dtype); });
  if (!chain) return;
  std::string bytes(256, 0);
  std::iota(bytes.begin(), bytes.end(), 0);
  const Tensor all = *Tensor::FromBytes(graph.info(chain->start()).dtype, {1, 256}, bytes);
  const absl::StatusOr<Tensor> table = chain->Apply(graph, target, all);
  if (!table.ok()) return;
  if (table->Reshaped(all.shape()) == all) {
    Replace(node, "Identity", {chain->start()});
    return;
  }
  Replace(node, "ragtime.LookupTable", {chain->start()}, {{"table", *table}});
}

}  // namespace

void FuseIntegerProducts(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "MatMulInteger") StartIntegerLinear(graph, node);
    if (!node.IsOneOf("Add Cast Mul")) continue;
    for (int side = 0; side < std::ssize(node.inputs); ++side) {
      const Node* product = IntegerProduct(match, node.inputs[side]);
      if (product == nullptr) continue;
      Node fused = *product;
      if (!Absorb(graph, match, node, side, fused)) continue;
      fused.outputs = node.outputs;
      node = std::move(fused);
      break;
    }
  }
}

void FuseQuantize(Graph& graph, const Target& target) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    const std::optional<QuantParams> params =
        node.op == "QuantizeLinear" ? QuantParams::Of(graph, &node) : std::nullopt;
    if (!params) continue;
    if (const Node* product = IntegerProduct(match, node.inputs[0]))
      AbsorbQuantize(graph, *product, *params, node);
    if (node.op == "QuantizeLinear") FuseTwoOperands(graph, match, *params, node);
    if (node.op == "QuantizeLinear") FuseTable(graph, match, target, node);
  }
}

}  // namespace ragtime
