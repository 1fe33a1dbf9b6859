// A product becomes a ragtime.Linear, which then absorbs the nodes after it, one at a time.

#include "engine/passes/matcher.h"
#include "engine/passes/passes.h"
#include "kernels/function.h"

namespace ragtime {
namespace {

constexpr std::string_view kFused = "ragtime.Linear";
enum Input { kX, kWeights, kBias, kResidual };

bool IsWeights(const Fact& fact) {
  return fact.known() && fact.dtype == DType::kFloat32 && fact.rank() == 2 &&
         fact.tensor->size() > 0;
}

bool IsBias(const Fact& fact, const Fact& product) {
  return fact.known() && fact.rank() >= 1 && fact.rank() <= std::max(product.rank(), 1) &&
         fact.shape.back() == fact.tensor->size();
}

int64_t Columns(const Graph& graph, ValueId weights, bool transposed) {
  return graph.fact(weights).shape[transposed ? 0 : 1].number();
}

std::optional<kernels::UnaryFunction> ActivationOf(const Node& node) {
  using enum kernels::UnaryFunction;
  if (node.op == "Relu") return kRelu;
  if (node.op == "Sigmoid") return kSigmoid;
  if (node.op == "Tanh") return kTanh;
  if (node.op != "Gelu") return std::nullopt;
  return node.Get<std::string>("approximate", "none") == "tanh" ? kGeluTanh : kGelu;
}

void FuseProduct(const Graph& graph, Node& node) {
  const bool transposed = node.Get<int64_t>("transB", 0) != 0;
  const ValueId bias = node.input(2);
  if (!IsWeights(graph.fact(node.inputs[1])) || node.Get<int64_t>("transA", 0) != 0 ||
      node.Get("alpha", 1.0F) != 1) {
    return;
  }
  if (bias != kNoValue &&
      (node.Get("beta", 1.0F) != 1 || !IsBias(graph.fact(bias), graph.fact(node.outputs[0])) ||
       graph.fact(bias).tensor->size() != Columns(graph, node.inputs[1], transposed))) {
    return;
  }
  Replace(node, std::string(kFused), {node.inputs[0], node.inputs[1], bias, kNoValue},
          {{"transposed", int64_t{transposed}}});
}

const Node* OpenLinear(const Matcher& match, ValueId value) {
  const Node* linear = match.SoleProducer(value, kFused);
  return linear != nullptr && !linear->attributes.contains("activation") ? linear : nullptr;
}

void AbsorbAdd(const Graph& graph, const Matcher& match, Node& node) {
  for (const int side : {0, 1}) {
    const Node* linear = OpenLinear(match, node.inputs[side]);
    if (linear == nullptr || linear->inputs[kResidual] != kNoValue) continue;
    const ValueId other = node.inputs[1 - side];
    const Fact& addend = graph.fact(other);
    std::vector<ValueId> inputs = linear->inputs;
    if (!addend.known()) {
      inputs[kResidual] = other;
    } else if (inputs[kBias] == kNoValue && IsBias(addend, graph.fact(node.inputs[side])) &&
               addend.tensor->size() ==
                   Columns(graph, inputs[kWeights], linear->Get<int64_t>("transposed", 0) != 0)) {
      inputs[kBias] = other;
    } else {
      continue;
    }
    node.name = linear->name;
    return Replace(node, linear->op, inputs, linear->attributes);
  }
}

void AbsorbActivation(const Matcher& match, Node& node, kernels::UnaryFunction function) {
  if (const Node* linear = OpenLinear(match, node.inputs[0])) {
    node.name = linear->name;
    Replace(node, linear->op, linear->inputs, linear->attributes);
    node.attributes["activation"] = static_cast<int64_t>(function);
  }
}

}  // namespace

void FuseLinear(Graph& graph) {
  const Matcher match(graph);
  for (Node& node : graph.nodes) {
    if (node.op == "MatMul" || node.op == "Gemm") FuseProduct(graph, node);
    if (node.op == "Add") AbsorbAdd(graph, match, node);
    if (const auto function = ActivationOf(node)) AbsorbActivation(match, node, *function);
  }
}

}  // namespace ragtime
