// Functions of one float. FP32 has a vector kernel, and FP64 calls the C library.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/framework/define.h"
#include "engine/operators/elementwise/elementwise.h"
#include "kernels/f32/math.h"

namespace ragtime::ops {
namespace {

using enum kernels::MathFunction;

struct Function {
  struct Parameter {
    const char* name = nullptr;
    float fallback = 0;
  };

  std::string_view op;
  // Without one, FP32 is computed in FP64. An activation has none, and comes here only in FP64.
  std::optional<kernels::MathFunction> kernel;
  double (*apply)(double x, double a, double b);
  Parameter a, b;
};

template <double (*kApply)(double)>
double Plain(double x, double /*a*/, double /*b*/) {
  return kApply(x);
}

double Softplus(double x) { return x > 0 ? x + std::log1p(std::exp(-x)) : std::log1p(std::exp(x)); }
double Mish(double x) { return x * std::tanh(Softplus(x)); }
double Reciprocal(double x) { return 1 / x; }
double Softsign(double x) { return x / (1 + std::abs(x)); }
double HardSwish(double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }

double Gelu(double x, double by_tanh, double /*b*/) {
  using std::numbers::pi, std::numbers::sqrt2;
  return x / 2 *
         (1 + (by_tanh != 0 ? std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))
                            : std::erf(x / sqrt2)));
}

constexpr Function kFunctions[] = {
    {"Acos", kAcos, Plain<std::acos>},
    {"Acosh", kAcosh, Plain<std::acosh>},
    {"Asin", kAsin, Plain<std::asin>},
    {"Asinh", kAsinh, Plain<std::asinh>},
    {"Atan", kAtan, Plain<std::atan>},
    {"Atanh", kAtanh, Plain<std::atanh>},
    {"Ceil", kCeil, Plain<std::ceil>},
    {"Celu",
     kCelu,
     [](double x, double a, double) { return x > 0 ? x : a * std::expm1(x / a); },
     {"alpha", 1}},
    {"Cos", kCos, Plain<std::cos>},
    {"Cosh", kCosh, Plain<std::cosh>},
    {"Elu",
     kElu,
     [](double x, double a, double) { return x < 0 ? a * std::expm1(x) : x; },
     {"alpha", 1}},
    {"Expm1", {}, Plain<std::expm1>},
    {"Floor", kFloor, Plain<std::floor>},
    {"Gelu", {}, Gelu},
    {"HardSigmoid",
     {},
     [](double x, double a, double b) { return std::clamp(a * x + b, 0.0, 1.0); },
     {"alpha", 0.2F},
     {"beta", 0.5F}},
    {"HardSwish", {}, Plain<HardSwish>},
    {"LeakyRelu",
     {},
     [](double x, double a, double) { return x < 0 ? a * x : x; },
     {"alpha", 0.01F}},
    {"Log", kLog, Plain<std::log>},
    {"Log1p", {}, Plain<std::log1p>},
    {"Mish", kMish, Plain<Mish>},
    {"Reciprocal", kReciprocal, Plain<Reciprocal>},
    {"Round", kRound, Plain<std::nearbyint>},
    {"Selu",
     kSelu,
     [](double x, double a, double b) { return b * (x > 0 ? x : a * std::expm1(x)); },
     {"alpha", 1.67326319F},
     {"gamma", 1.05070102F}},
    {"Shrink",
     kShrink,
     [](double x, double a, double b) { return x < -a  ? x + b
                                               : x > a ? x - b
                                                       : 0; },
     {"lambd", 0.5F},
     {"bias", 0}},
    {"Sin", kSin, Plain<std::sin>},
    {"Sinh", kSinh, Plain<std::sinh>},
    {"Softplus", kSoftplus, Plain<Softplus>},
    {"Softsign", kSoftsign, Plain<Softsign>},
    {"Sqrt", kSqrt, Plain<std::sqrt>},
    {"Swish",
     {},
     [](double x, double a, double) { return x / (1 + std::exp(-a * x)); },
     {"alpha", 1}},
    {"Tan", kTan, Plain<std::tan>},
    {"ThresholdedRelu",
     kThresholdedRelu,
     [](double x, double a, double) { return x > a ? x : 0; },
     {"alpha", 1}},
};

}  // namespace

class FloatFunction : public Elementwise {
 public:
  explicit FloatFunction(NodeReader& node)
      : isa_(node.isa()), function_(*std::ranges::find(kFunctions, node.op(), &Function::op)) {
    if (function_.a.name != nullptr) a_ = node.Float(function_.a.name, function_.a.fallback);
    if (function_.b.name != nullptr) b_ = node.Float(function_.b.name, function_.b.fallback);
    if (node.op() == "Gelu") a_ = node.Choice<int>("approximate", {"none", "tanh"});
  }

  absl::Status Compute(OpContext& context) const override {
    if (context.input(0).dtype() == DType::kFloat64) {
      Map<double>(context, [&](double x) { return function_.apply(x, a_, b_); });
      return absl::OkStatus();
    }
    if (!function_.kernel) {
      Map<float>(context, [&](float x) { return static_cast<float>(function_.apply(x, a_, b_)); });
      return absl::OkStatus();
    }
    const kernels::MathFunction kernel = *function_.kernel;
    const auto apply = [&](const Stretch& stretch) {
      kernels::Math(isa_, kernel, a_, b_, stretch.operand<float>(0), stretch.results<float>(),
                    stretch.count);
    };
    ForEachStretch(context, {&context.input(0)}, apply, /*cost=*/3);
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {in[0].dtype == DType::kFloat32 ? "math" : ""};
  }

 private:
  const kernels::Isa isa_;
  const Function& function_;
  float a_ = 0;
  float b_ = 0;
};

std::unique_ptr<Operator> MakeFloatFunction(NodeReader& node) { return Make<FloatFunction>(node); }

}  // namespace ragtime::ops
