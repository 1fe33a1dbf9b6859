// Functions of one float that have no vector kernel. They are computed in FP64.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/framework/define.h"
#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {
namespace {

struct Function {
  struct Parameter {
    const char* name = nullptr;
    float fallback = 0;
  };

  std::string_view op;
  double (*apply)(double x, double a, double b);
  Parameter a, b;
};

template <double (*kApply)(double)>
double Plain(double x, double /*a*/, double /*b*/) {
  return kApply(x);
}

double Softplus(double x) { return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x)); }
double Mish(double x) { return x * std::tanh(Softplus(x)); }
double Softsign(double x) { return x / (1 + std::abs(x)); }
double HardSwish(double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }

double Gelu(double x, double by_tanh, double /*b*/) {
  using std::numbers::pi, std::numbers::sqrt2;
  return x / 2 *
         (1 + (by_tanh != 0 ? std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))
                            : std::erf(x / sqrt2)));
}

constexpr Function kFunctions[] = {
    {"Acos", Plain<std::acos>},
    {"Acosh", Plain<std::acosh>},
    {"Asin", Plain<std::asin>},
    {"Asinh", Plain<std::asinh>},
    {"Atan", Plain<std::atan>},
    {"Atanh", Plain<std::atanh>},
    {"Ceil", Plain<std::ceil>},
    {"Celu",
     [](double x, double a, double) { return x > 0 ? x : a * std::expm1(x / a); },
     {"alpha", 1}},
    {"Cos", Plain<std::cos>},
    {"Cosh", Plain<std::cosh>},
    {"Elu", [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; }, {"alpha", 1}},
    {"Floor", Plain<std::floor>},
    {"Gelu", Gelu},
    {"HardSigmoid",
     [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); },
     {"alpha", 0.2F},
     {"beta", 0.5F}},
    {"HardSwish", Plain<HardSwish>},
    {"LeakyRelu", [](double x, double a, double) { return x < 0 ? a * x : x; }, {"alpha", 0.01F}},
    {"Mish", Plain<Mish>},
    {"Round", Plain<std::nearbyint>},
    {"Selu",
     [](double x, double a, double b) { return b * (x > 0 ? x : a * std::expm1(x)); },
     {"alpha", 1.67326319F},
     {"gamma", 1.05070102F}},
    {"Shrink",
     [](double x, double a, double b) { return x < -a  ? x + b
                                               : x > a ? x - b
                                                       : 0; },
     {"lambd", 0.5F},
     {"bias", 0}},
    {"Sin", Plain<std::sin>},
    {"Sinh", Plain<std::sinh>},
    {"Softplus", Plain<Softplus>},
    {"Softsign", Plain<Softsign>},
    {"Swish", [](double x, double a, double) { return x / (1 + std::exp(-a * x)); }, {"alpha", 1}},
    {"Tan", Plain<std::tan>},
    {"ThresholdedRelu", [](double x, double a, double) { return x > a ? x : 0; }, {"alpha", 1}},
};

}  // namespace

class FloatFunction : public Elementwise {
 public:
  explicit FloatFunction(NodeReader& node)
      : function_(*std::ranges::find(kFunctions, node.op(), &Function::op)) {
    if (function_.a.name != nullptr) a_ = node.Float(function_.a.name, function_.a.fallback);
    if (function_.b.name != nullptr) b_ = node.Float(function_.b.name, function_.b.fallback);
    if (node.op() == "Gelu") a_ = node.Choice<int>("approximate", {"none", "tanh"});
  }

  absl::Status Compute(OpContext& context) const override {
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T) {
      Map<T>(context, [&](T x) { return static_cast<T>(function_.apply(x, a_, b_)); });
    });
    return absl::OkStatus();
  }

 private:
  const Function& function_;
  double a_ = 0;
  double b_ = 0;
};

std::unique_ptr<Operator> MakeFloatFunction(NodeReader& node) { return Make<FloatFunction>(node); }

}  // namespace ragtime::ops
