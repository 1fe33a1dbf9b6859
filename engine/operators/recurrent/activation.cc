#include "engine/operators/recurrent/activation.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/match.h"
#include "base/status.h"

namespace ragtime::ops {
namespace {

struct Known {
  Activation activation;  // It has the defaults of ONNX's operator of that name.
  int parameters = 0;     // How many of alpha and beta it takes.
};

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double Squared(double x) { return x * x; }

// clang-format off
constexpr Known kKnown[] = {
    {{"Relu",
      [](double x, double, double) { return std::max(x, 0.0); },
      [](double x, double, double) { return x > 0 ? 1.0 : 0.0; }}},
    {{"Tanh",
      [](double x, double, double) { return std::tanh(x); },
      [](double x, double, double) { return 1 - Squared(std::tanh(x)); }}},
    {{"Sigmoid",
      [](double x, double, double) { return Logistic(x); },
      [](double x, double, double) { return Logistic(x) * Logistic(-x); }}},
    {{"Softsign",
      [](double x, double, double) { return x / (1 + std::abs(x)); },
      [](double x, double, double) { return 1 / Squared(1 + std::abs(x)); }}},
    {{"Softplus",
      [](double x, double, double) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); },
      [](double x, double, double) { return Logistic(x); }}},
    {{"LeakyRelu",
      [](double x, double a, double) { return x < 0 ? a * x : x; },
      [](double x, double a, double) { return x < 0 ? a : 1; }, 0.01F}, 1},
    {{"ThresholdedRelu",
      [](double x, double a, double) { return x < a ? 0 : x; },
      [](double x, double a, double) { return x < a ? 0.0 : 1.0; }, 1}, 1},
    {{"Elu",
      [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; },
      [](double x, double a, double) { return x < 0 ? a * std::exp(x) : 1; }, 1}, 1},
    {{"Affine",
      [](double x, double a, double b) { return a * x + b; },
      [](double, double a, double) { return a; }, 1, 0}, 2},
    {{"ScaledTanh",
      [](double x, double a, double b) { return a * std::tanh(b * x); },
      [](double x, double a, double b) { return a * b * (1 - Squared(std::tanh(b * x))); }, 1, 1}, 2},
    {{"HardSigmoid",
      [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); },
      [](double x, double a, double b) { return std::abs(a * x + b - 0.5) < 0.5 ? a : 0; },
      0.2F, 0.5F}, 2},
};
// clang-format on

}  // namespace

std::vector<std::vector<Activation>> ReadActivations(NodeReader& node, int directions,
                                                     const std::vector<std::string>& defaults) {
  const auto names = node.Find<std::vector<std::string>>("activations");
  const size_t count = directions * defaults.size();
  // ONNX's default for an RNN lists two activations, whatever the direction, and exporters copy it.
  const bool spare = names && count == 1 && names->size() == 2;
  std::vector<std::vector<Activation>> activations(directions);
  if (names && names->size() != count && !spare) {
    node.Fail(Invalid("it has {} activations, but needs {}", names->size(), count));
    return activations;
  }

  // Each function takes the next of these, if it has that parameter.
  const auto alphas =
      node.Find<std::vector<float>>("activation_alpha").value_or(std::vector<float>());
  const auto betas =
      node.Find<std::vector<float>>("activation_beta").value_or(std::vector<float>());
  auto alpha = alphas.begin();
  auto beta = betas.begin();
  for (size_t i = 0; i < count; ++i) {
    const std::string& name = names ? (*names)[i] : defaults[i % defaults.size()];
    const Known* known = std::ranges::find_if(kKnown, [&](const Known& each) {
      return absl::EqualsIgnoreCase(name, std::string(each.activation.name));
    });
    if (known == std::end(kKnown)) {
      node.Fail(Unsupported("there is no activation {:?}", name));
      break;
    }
    Activation& activation = activations[i / defaults.size()].emplace_back(known->activation);
    if (known->parameters >= 1 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (known->parameters >= 2 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

}  // namespace ragtime::ops
