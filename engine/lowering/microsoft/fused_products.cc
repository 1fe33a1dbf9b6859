// Expands the products that ONNX Runtime's graph optimiser has fused with the nodes around them.

#include <numeric>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// The parameters are the activation's attributes in their usual order, or the bounds of a Clip.
ValueId Activated(Expansion& e, ValueId x, const std::vector<std::optional<float>>& parameters) {
  const Node activation = {e.reader().Find<std::string>("activation").value_or("Identity")};
  if (!activation.IsOneOf("Clip Elu HardSigmoid HardSwish Identity LeakyRelu Relu Selu Sigmoid "
                          "Softplus Softsign Tanh ThresholdedRelu")) {
    e.Fail(Unsupported("the activation {} is not supported", Quoted(activation.op)));
    return kNoValue;
  }
  std::vector<ValueId> inputs = {x};
  Attributes attributes;
  constexpr const char* kNames[] = {"alpha", "beta", "gamma"};
  for (size_t i = 0; i < std::min(parameters.size(), std::size(kNames)); ++i) {
    if (!parameters[i]) continue;
    if (activation.op == "Clip") {
      inputs.push_back(e.Like(*parameters[i], x));
    } else {
      attributes[kNames[i]] = *parameters[i];
    }
  }
  return e(activation.op, inputs, attributes);
}

void FusedGemm(Expansion& e) {
  const auto parameter = [&](const char* name) { return e.reader().Find<float>(name); };
  const ValueId product =
      e("Gemm", e.node().inputs,
        e.AttributesBut({"activation", "activation_alpha", "activation_beta", "activation_gamma"}));
  e.Output(Activated(e, product,
                     {parameter("activation_alpha"), parameter("activation_beta"),
                      parameter("activation_gamma")}));
}

void FusedConv(Expansion& e) {
  const auto parameters =
      e.reader().Find<std::vector<float>>("activation_params").value_or(std::vector<float>());
  const ValueId product = e("Conv", {e.input(0), e.input(1), e.input(2)},
                            e.AttributesBut({"activation", "activation_params"}));
  e.Output(Activated(e, e.Plus(product, e.input(3)), {parameters.begin(), parameters.end()}));
}

void FusedMatMul(Expansion& e) {
  const auto operand = [&](int i, const char* transposed, const char* batch_first) {
    Shape order(e.RankOf(e.input(i)));
    std::iota(order.begin(), order.end(), 0);
    const bool swaps = e.reader().Flag(transposed), rotates = e.reader().Flag(batch_first);
    if (order.size() < 2) return e.input(i);
    if (rotates) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (swaps) std::swap(order.back(), order[order.size() - 2]);
    return e.Transpose(e.input(i), order);
  };
  const ValueId product =
      e("MatMul", {operand(0, "transA", "transBatchA"), operand(1, "transB", "transBatchB")});
  const float alpha = e.reader().Float("alpha", 1);
  e.Output(alpha == 1 ? product : e("Mul", {product, e.Like(alpha, product)}));
}

// These two have the form in which the quantiser writes a product, which the passes then fuse.
void MatMulIntegerToFloat(Expansion& e) {
  enum Input { kA, kB, kScaleOfA, kScaleOfB, kZeroOfA, kZeroOfB, kBias };
  const ValueId sums =
      e("MatMulInteger", {e.input(kA), e.input(kB), e.input(kZeroOfA), e.input(kZeroOfB)});
  const ValueId scales = e("Mul", {e.input(kScaleOfA), e.input(kScaleOfB)});
  e.Output(e.Plus(e("Mul", {e.Cast(sums, DType::kFloat32), scales}), e.input(kBias)));
}

void DynamicQuantizeMatMul(Expansion& e) {
  enum Input { kA, kB, kScale, kZero, kBias };
  const std::vector<ValueId> a = e.Add({.op = "DynamicQuantizeLinear", .inputs = {e.input(kA)}}, 3);
  e.Output(e("com.microsoft.MatMulIntegerToFloat",
             {a[0], e.input(kB), a[1], e.input(kScale), a[2], e.input(kZero), e.input(kBias)}));
}

constexpr Lowering kFusedProductTable[] = {
    {"com.microsoft.DynamicQuantizeMatMul", DynamicQuantizeMatMul, 3, 5},
    {"com.microsoft.FusedConv", FusedConv, 2, 4},
    {"com.microsoft.FusedGemm", FusedGemm, 2, 3},
    {"com.microsoft.FusedMatMul", FusedMatMul, 2},
    {"com.microsoft.MatMulIntegerToFloat", MatMulIntegerToFloat, 4, 7},
};

}  // namespace

constexpr Lowerings kFusedProductLowerings = kFusedProductTable;

}  // namespace ragtime
