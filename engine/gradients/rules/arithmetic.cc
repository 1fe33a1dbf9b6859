// The gradients of the elementwise operators that have several inputs, and of Relu.

#include <limits>

#include "engine/gradients/backward.h"
#include "engine/gradients/nodes.h"

namespace ragtime::gradients {
namespace {

void Add(Backward& b) {
  if (b.wants(0)) b.GiveSummed(0, b.dy());
  if (b.wants(1)) b.GiveSummed(1, b.node().op == "Sub" ? -b.dy() : b.dy());
}

void Mul(Backward& b) {
  if (b.wants(0)) b.GiveSummed(0, b.dy() * b.x(1));
  if (b.wants(1)) b.GiveSummed(1, b.dy() * b.x(0));
}

void Div(Backward& b) {
  const Term quotient = b.dy() / b.x(1);
  if (b.wants(0)) b.GiveSummed(0, quotient);
  if (b.wants(1)) b.Give(1, -b.SumTo(quotient * b.y(), b.x(1), b.y()));
}

// Where the base or the exponent is 0, the formulas would multiply an infinity by zero.
void Pow(Backward& b) {
  const Term base = b.x(0);
  const Term power = {&b, b.Cast(b.x(1), b.info(base).dtype)};
  const auto one_for_zero = [&](Term x) {
    return b.Apply("Where", {Combine("Equal", x, 0), b.Like(1, x), x});
  };
  if (b.wants(0)) b.GiveSummed(0, b.dy() * power * b.Apply("Pow", {base, one_for_zero(power) - 1}));
  if (b.wants(1) && kFloats.Has(b.info(b.x(1)).dtype)) {
    const Term slope = b.y() * b.Apply("Log", {one_for_zero(base)});
    b.GiveSummed(1, b.Cast(b.dy() * slope, b.info(b.x(1)).dtype));
  }
}

// Of equal inputs, the first gets the gradient.
void MaxOrMin(Backward& b) {
  Term left = b.dy();
  for (size_t i = 0; i < b.node().inputs.size(); ++i) {
    const Term is_chosen = b.Apply("Equal", {b.x(i), b.y()});
    if (b.wants(i)) b.GiveSummed(i, b.Keep(is_chosen, left));
    left = b.Apply("Where", {is_chosen, b.Like(0, left), left});
  }
}

void Where(Backward& b) {
  if (b.wants(1)) b.GiveSummed(1, b.Keep(b.x(0), b.dy()));
  if (b.wants(2)) b.GiveSummed(2, b("Where", {b.x(0), b.Like(0, b.dy()), b.dy()}));
}

void PRelu(Backward& b) {
  const Term is_positive = b.x() > 0;
  if (b.wants(0)) b.GiveSummed(0, b("Where", {is_positive, b.dy(), b.dy() * b.x(1)}));
  if (b.wants(1)) b.GiveSummed(1, b("Where", {is_positive, b.Like(0, b.dy()), b.dy() * b.x()}));
}

// It reads the output, so that the forward node can still be fused. An element that lies on a bound
// counts as clipped.
void ClipOrRelu(Backward& b) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const auto bound = [&](size_t input, const char* attribute, float fallback) {
    return b.has_input(input) ? Term{&b, b.Reshape(b.x(input), {})}
                              : b.Number(b.node().Get(attribute, fallback), b.y());
  };
  const Term low = bound(1, "min", b.node().op == "Relu" ? 0 : -kInfinity);
  const Term high = bound(2, "max", kInfinity);
  b.Give(0, b(ops::kClipGradient, {b.dy(), b.y(), low, high}));
  if (b.wants(1))
    b.GiveSummed(1, b.Keep(b("And", {b("Equal", {b.y(), low}), b.y() < high}), b.dy()));
  if (b.wants(2)) b.GiveSummed(2, b.Keep(b("Equal", {b.y(), high}), b.dy()));
}

void ClipGradient(Backward& b) {
  b.Give(0, b(ops::kClipGradient, {b.dy(), b.x(1), b.x(2), b.x(3)}));
}

constexpr GradientRule kArithmeticRules[] = {
    {"Add Sub", Add},
    {"Clip Relu", ClipOrRelu},
    {"Div", Div},
    {"Max Min", MaxOrMin},
    {"Mul", Mul},
    {"PRelu", PRelu},
    {"Pow", Pow},
    {"Where", Where},
    {ops::kClipGradient, ClipGradient},
};

}  // namespace
}  // namespace ragtime::gradients

constexpr ragtime::GradientRules ragtime::kArithmeticGradients = gradients::kArithmeticRules;
