// The gradients of the functions of one element. A rule reads the output y where it can, since
// reading x keeps the function from being fused into the node before it.

#include <cmath>
#include <numbers>

#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"

namespace ragtime::gradients {
namespace {

Term Call(const char* op, Term x) { return x.backward->Apply(op, {x}); }

Term Select(Term condition, Term a, Term b) {
  return a.backward->Apply("Where", {condition, a, b});
}

Term Between(Term x, double low, double high) { return Combine("And", x > low, x < high); }

// The function gets the input, the output and the output's gradient.
template <Term (*kGradient)(Term x, Term y, Term dy)>
void Formula(Backward& b) {
  b.Give(0, kGradient(b.x(), b.y(), b.dy()));
}

// clang-format off
Term Abs(Term x, Term /*y*/, Term dy) { return dy * Call("Sign", x); }
Term Acos(Term x, Term /*y*/, Term dy) { return -dy / Call("Sqrt", 1 - x * x); }
Term Acosh(Term x, Term /*y*/, Term dy) { return dy / Call("Sqrt", x * x - 1); }
Term Asin(Term x, Term /*y*/, Term dy) { return dy / Call("Sqrt", 1 - x * x); }
Term Asinh(Term x, Term /*y*/, Term dy) { return dy / Call("Sqrt", x * x + 1); }
Term Atan(Term x, Term /*y*/, Term dy) { return dy / (1 + x * x); }
Term Atanh(Term x, Term /*y*/, Term dy) { return dy / (1 - x * x); }
Term Cos(Term x, Term /*y*/, Term dy) { return -dy * Call("Sin", x); }
Term Cosh(Term x, Term /*y*/, Term dy) { return dy * Call("Sinh", x); }
Term Exp(Term /*x*/, Term y, Term dy) { return dy * y; }
Term Log(Term x, Term /*y*/, Term dy) { return dy / x; }
Term Neg(Term /*x*/, Term /*y*/, Term dy) { return -dy; }
Term Reciprocal(Term /*x*/, Term y, Term dy) { return -dy * y * y; }
Term Sigmoid(Term /*x*/, Term y, Term dy) { return dy * (y * (1 - y)); }
Term Sin(Term x, Term /*y*/, Term dy) { return dy * Call("Cos", x); }
Term Sinh(Term x, Term /*y*/, Term dy) { return dy * Call("Cosh", x); }
Term Softplus(Term x, Term /*y*/, Term dy) { return dy * Call("Sigmoid", x); }
Term Sqrt(Term /*x*/, Term y, Term dy) { return dy / (2 * y); }
Term Tan(Term /*x*/, Term y, Term dy) { return dy * (1 + y * y); }
Term Tanh(Term /*x*/, Term y, Term dy) { return dy * (1 - y * y); }
// clang-format on

Term Erf(Term x, Term /*y*/, Term dy) {
  return dy * (2 * std::numbers::inv_sqrtpi * Call("Exp", -(x * x)));
}

Term HardSwish(Term x, Term /*y*/, Term dy) {
  return Select(x < 3, dy.backward->Keep(x > -3, dy * (x / 3 + 0.5)), dy);
}

Term Mish(Term x, Term /*y*/, Term dy) {
  const Term gate = Call("Tanh", Call("Softplus", x));
  return dy * (gate + x * Call("Sigmoid", x) * (1 - gate * gate));
}

Term Softsign(Term x, Term /*y*/, Term dy) {
  const Term divisor = 1 + Call("Abs", x);
  return dy / (divisor * divisor);
}

void Celu(Backward& b) {
  const float alpha = b.node().Get("alpha", 1.0F);
  b.Give(0, Select(b.x() > 0, b.dy(), b.dy() * (b.y() / alpha + 1)));
}

void Elu(Backward& b) {
  b.Give(0, Select(b.x() > 0, b.dy(), b.dy() * (b.y() + b.node().Get("alpha", 1.0F))));
}

void Gelu(Backward& b) {
  using std::numbers::pi, std::numbers::sqrt2;
  const bool is_exact = b.node().Get<std::string>("approximate", "none") != "tanh";
  if (is_exact && b.info(b.x()).dtype == DType::kFloat32)
    return b.Give(0, b(ops::kGeluGradient, {b.dy(), b.x()}));
  const Term x = b.x(), square = x * x;
  if (is_exact) {
    const Term density = Call("Exp", square * -0.5) * (1 / std::sqrt(2 * pi));
    b.Give(0, b.dy() * (Call("Erf", x * (1 / sqrt2)) * 0.5 + 0.5 + x * density));
    return;
  }
  const double linear = std::sqrt(2 / pi), cubic = 0.044715 * linear;
  const Term gate = Call("Sigmoid", x * (square * (2 * cubic) + 2 * linear));
  b.Give(0, b.dy() * (gate + b.y() * (1 - gate) * (square * (6 * cubic) + 2 * linear)));
}

void HardSigmoid(Backward& b) {
  b.Give(0, b.Keep(Between(b.y(), 0, 1), b.dy() * b.node().Get("alpha", 0.2F)));
}

void LeakyRelu(Backward& b) {
  const float alpha = b.node().Get("alpha", 0.01F);
  b.Give(0, Select((alpha >= 0 ? b.y() : b.x()) > 0, b.dy(), b.dy() * alpha));
}

void Selu(Backward& b) {
  const double alpha = b.node().Get("alpha", 1.67326319F);
  const double gamma = b.node().Get("gamma", 1.05070102F);
  b.Give(0, b.dy() * Select(b.x() > 0, b.Number(gamma, b.x()), b.y() + alpha * gamma));
}

void Shrink(Backward& b) {
  b.Give(0, b.Keep(Call("Abs", b.x()) > b.node().Get("lambd", 0.5F), b.dy()));
}

void Swish(Backward& b) {
  const float alpha = b.node().Get("alpha", 1.0F);
  const Term gate = Call("Sigmoid", alpha == 1 ? b.x() : b.x() * alpha);
  b.Give(0, b.dy() * (gate + (alpha == 1 ? b.y() : b.y() * alpha) * (1 - gate)));
}

void ThresholdedRelu(Backward& b) {
  b.Give(0, b.Keep(b.x() > b.node().Get("alpha", 1.0F), b.dy()));
}

// Rounding to a narrower float counts as the identity.
void Cast(Backward& b) {
  const DType from = b.info(b.x()).dtype;
  if (!(kFloats | kHalves).Has(from)) {
    b.Fail(Unsupported("its input has been rounded to integers, which have no gradient"));
    return;
  }
  b.Give(0, b.Cast(b.dy(), from == DType::kFloat64 ? from : DType::kFloat32));
}

constexpr GradientRule kFunctionRules[] = {
    {"Abs", Formula<Abs>},
    {"Acos", Formula<Acos>},
    {"Acosh", Formula<Acosh>},
    {"Asin", Formula<Asin>},
    {"Asinh", Formula<Asinh>},
    {"Atan", Formula<Atan>},
    {"Atanh", Formula<Atanh>},
    {"Cast", Cast},
    {"Celu", Celu},
    {"Cos", Formula<Cos>},
    {"Cosh", Formula<Cosh>},
    {"Elu", Elu},
    {"Erf", Formula<Erf>},
    {"Exp", Formula<Exp>},
    {"Gelu", Gelu},
    {"HardSigmoid", HardSigmoid},
    {"HardSwish", Formula<HardSwish>},
    {"LeakyRelu", LeakyRelu},
    {"Log", Formula<Log>},
    {"Mish", Formula<Mish>},
    {"Neg", Formula<Neg>},
    {"Reciprocal", Formula<Reciprocal>},
    {"Selu", Selu},
    {"Shrink", Shrink},
    {"Sigmoid", Formula<Sigmoid>},
    {"Sin", Formula<Sin>},
    {"Sinh", Formula<Sinh>},
    {"Softplus", Formula<Softplus>},
    {"Softsign", Formula<Softsign>},
    {"Sqrt", Formula<Sqrt>},
    {"Swish", Swish},
    {"Tan", Formula<Tan>},
    {"Tanh", Formula<Tanh>},
    {"ThresholdedRelu", ThresholdedRelu},
};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kFunctionGradients = gradients::kFunctionRules;
