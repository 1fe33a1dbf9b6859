#include "engine/operators/elementwise/activations.h"

#include <cmath>
#include <map>

namespace ragtime {

std::optional<kernels::Activation> ActivationOf(const Graph& graph, const Node& node) {
  using enum kernels::UnaryFunction;
  using kernels::Activation;
  const auto scalar = [&](int input, const char* attribute,
                          float fallback) -> std::optional<float> {
    if (node.input(input) == kNoValue) return node.Get(attribute, fallback);
    const Tensor* tensor = graph.info(node.inputs[input]).tensor;
    if (tensor == nullptr || tensor->size() != 1 || std::isnan(tensor->DoubleAt(0)))
      return std::nullopt;
    return static_cast<float>(tensor->DoubleAt(0));
  };

  if (graph.info(node.inputs[0]).dtype != DType::kFloat32 && node.device == Device::kCpu)
    return std::nullopt;
  if (node.op == "Clip") {
    const float most = node.opset < 11 ? std::numeric_limits<float>::max() : Activation::kInfinity;
    const std::optional<float> low = scalar(1, "min", -most), high = scalar(2, "max", most);
    return low && high ? std::optional(Activation{kClip, *low, *high}) : std::nullopt;
  }
  if (node.op == "PRelu") {
    if (!graph.info(node.inputs[1]).is_constant()) return std::nullopt;
    const std::optional<float> slope = scalar(1, "", 0);
    return slope ? Activation{kLeakyRelu, *slope} : Activation{kPRelu};
  }
  if (node.op == "Gelu") {
    return Activation{node.Get<std::string>("approximate", "none") == "tanh" ? kGeluTanh : kGelu};
  }

  static const auto& usual =
      *new std::map<std::string_view, Activation>{{"Erf", {kErf}},
                                                  {"Exp", {kExp}},
                                                  {"HardSigmoid", {kHardSigmoid, 0.2F, 0.5F}},
                                                  {"HardSwish", {kHardSwish}},
                                                  {"LeakyRelu", {kLeakyRelu, 0.01F}},
                                                  {"Relu", {kClip, 0}},
                                                  {"Sigmoid", {kSigmoid}},
                                                  {"Swish", {kSwish, 1}},
                                                  {"Tanh", {kTanh}}};
  const auto found = usual.find(node.op);
  if (found == usual.end()) return std::nullopt;
  const auto [function, alpha, beta, slopes] = found->second;
  return Activation{function, node.Get("alpha", alpha), node.Get("beta", beta)};
}

}  // namespace ragtime
