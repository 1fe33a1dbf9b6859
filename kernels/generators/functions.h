// Vectorisable transcendental functions that are also right at NaN and infinity.
//
// Halide compiles floats as fast-math, which gives us fused multiply-adds but lets it assume that
// no value is NaN. So NaN is told by its bits, and steps whose order matters are strict_float.
// The coefficients are minimax fits of the relative error, lowest power first.

#ifndef RAGTIME_KERNELS_GENERATORS_FUNCTIONS_H_
#define RAGTIME_KERNELS_GENERATORS_FUNCTIONS_H_

#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "Halide.h"
#include "kernels/function.h"

namespace ragtime::kernels {

using Halide::Expr;

inline Expr KeepNan(const Expr& x, const Expr& result) {
  return select((Halide::reinterpret<int32_t>(x) & 0x7fffffff) > 0x7f800000, x, result);
}

inline Expr Polynomial(const Expr& x, const std::vector<float>& coefficients) {
  Expr sum = coefficients.back();
  for (auto c = coefficients.rbegin() + 1; c != coefficients.rend(); ++c) sum = sum * x + *c;
  return sum;
}

// x * P(x^2) / Q(x^2), the form that keeps an odd function's relative error small near zero.
inline Expr OddRational(const Expr& x, const std::vector<float>& p, const std::vector<float>& q) {
  return x * Polynomial(x * x, p) / Polynomial(x * x, q);
}

// exp(x) = 2^n * exp(r), with |r| <= ln(2) / 2. Results that would be denormal, or nearly, are 0.
inline Expr Exp(const Expr& x) {
  constexpr float kLowest = -86.5F;
  constexpr float kRounder = 0x1.8p23F;     // Adding it leaves an integer in the low bits.
  constexpr float kLn2High = 0.693359375F;  // Has so few bits that n * kLn2High is exact.
  constexpr auto kLn2Low = static_cast<float>(std::numbers::ln2 - kLn2High);

  const Expr bounded = clamp(x, kLowest, 89.0F);
  const Expr rounded = strict_float(bounded * std::numbers::log2e_v<float> + kRounder);
  const Expr n = strict_float(rounded - kRounder);
  const Expr r = strict_float((bounded - n * kLn2High) - n * kLn2Low);
  // 2^128 overflows a float, so this scales by 2^(n - 1), and the polynomial fits 2 * exp(r).
  const Expr half_power =
      Halide::reinterpret<float>((Halide::reinterpret<uint32_t>(rounded) + 126) << 23);
  const Expr twice = Polynomial(r, {2.0F, 2.0F, 9.99999869e-1F, 3.33330413e-1F, 8.33367758e-2F,
                                    1.67374307e-2F, 2.76292039e-3F});
  return KeepNan(x, select(x < kLowest, 0.0F, twice * half_power));
}

// exp(x) for x <= 0, as 2^n * 2^r with |r| <= 1/2. A softmax uses it, since it takes half the
// instructions of Exp. Its relative error grows with |x|, but only as fast as what the rounding of
// x itself causes.
inline Expr ExpOfNegative(const Expr& x) {
  constexpr float kLowest = -126;  // From here down, the result is exactly 0.
  // Adding this leaves the exponent of 2^(n - 1) in the low bits. The polynomial fits 2 * 2^r.
  constexpr float kRounder = 0x1.8p23F - kLowest;
  const Expr power = strict_float(x * std::numbers::log2e_v<float>);
  const Expr bounded = strict_float(select(power < kLowest, kLowest, power));  // A NaN stays.
  const Expr rounded = strict_float(bounded + kRounder);
  const Expr r = strict_float(bounded - (rounded - kRounder));
  return Halide::reinterpret<float>(Halide::reinterpret<uint32_t>(rounded) << 23) *
         Polynomial(r, {2.0F, 1.38629396F, 4.80444842e-1F, 1.11014675e-1F, 1.93430253e-2F,
                        2.65294541e-3F});
}

// Beyond this, erf rounds to 1.
inline constexpr float kErfLimit = 3.875F;

// factor * erf(scale * x), for |scale * x| <= kErfLimit. Both numbers go into the coefficients.
inline Expr BoundedErf(const Expr& x, double scale = 1, double factor = 1) {
  const auto scaled = [&](std::vector<float> coefficients, double by) {
    for (float& c : coefficients) c = static_cast<float>(c * std::exchange(by, by * scale * scale));
    return coefficients;
  };
  return OddRational(
      x,
      scaled({1.12837915F, 1.88769449e-1F, 5.25717409e-2F, 3.70553309e-3F, 2.85341279e-4F,
              2.08722181e-6F},
             factor * scale),
      scaled({1.0F, 5.00625398e-1F, 1.13468260e-1F, 1.48482956e-2F, 1.15127303e-3F, 3.84981524e-5F},
             1));
}

inline Expr Erf(const Expr& x) {
  return KeepNan(x, clamp(BoundedErf(clamp(x, -kErfLimit, kErfLimit)), -1.0F, 1.0F));
}

inline Expr Tanh(const Expr& x) {
  const Expr ratio = OddRational(
      clamp(x, -9.0F, 9.0F), {1.0F, 1.33810251e-1F, 3.49558751e-3F, 2.06090734e-5F, 1.33546509e-8F},
      {1.0F, 4.67143407e-1F, 2.58769798e-2F, 3.28563387e-4F, 7.77655360e-7F});
  return KeepNan(x, clamp(ratio, -1.0F, 1.0F));
}

inline Expr Sigmoid(const Expr& x) { return 1.0F / (1.0F + Exp(-x)); }

// Clips x. In this form, x86's max and min instructions propagate a NaN by themselves.
inline Expr Bounded(const Expr& x, const Expr& low, const Expr& high) {
  const Expr raised = select(x < low, low, x);
  return strict_float(select(raised > high, high, raised));
}

// Clips sum + residual. Unless the addition is strict, LLVM takes its result never to be NaN.
inline Expr BoundedSum(const Expr& sum, const Expr& residual, const Expr& low, const Expr& high) {
  return Bounded(strict_float(sum + residual), low, high);
}

inline Expr Leaky(const Expr& x, const Expr& slope) {
  return strict_float(select(x < 0, x * slope, x));
}

inline Expr HardSigmoid(const Expr& x, const Expr& alpha, const Expr& beta) {
  return KeepNan(x, clamp(alpha * x + beta, 0.0F, 1.0F));
}

// The last multiplication propagates a NaN. For a very negative x the factor is exactly 0, since x
// would magnify the error in erf's last bit.
inline Expr Gelu(const Expr& x) {
  constexpr float kLimit = kErfLimit * std::numbers::sqrt2_v<float>;
  const Expr half_erf = BoundedErf(min(x, kLimit), std::numbers::sqrt2 / 2, 0.5);
  return x * select(x < -kLimit, 0.0F, 0.5F + half_erf);
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
inline Expr GeluTanh(const Expr& x) {
  const auto scale = static_cast<float>(2 * std::sqrt(2 / std::numbers::pi));
  return x * Sigmoid(x * (scale + scale * 0.044715F * x * x));
}

// Computes any UnaryFunction. A schedule must specialise on `function`, or it would compute them
// all.
inline Expr Activated(const Expr& function, const Expr& x, const Expr& alpha, const Expr& beta,
                      const Expr& slope) {
  using enum UnaryFunction;
  const std::pair<UnaryFunction, Expr> cases[] = {{kSigmoid, Sigmoid(x)},
                                                  {kTanh, Tanh(x)},
                                                  {kGelu, Gelu(x)},
                                                  {kGeluTanh, GeluTanh(x)},
                                                  {kErf, Erf(x)},
                                                  {kExp, Exp(x)},
                                                  {kLeakyRelu, Leaky(x, alpha)},
                                                  {kPRelu, Leaky(x, slope)},
                                                  {kHardSigmoid, HardSigmoid(x, alpha, beta)},
                                                  {kHardSwish, x * HardSigmoid(x, 1.0F / 6, 0.5F)},
                                                  {kSwish, x * Sigmoid(alpha * x)}};
  Expr result = Bounded(x, alpha, beta);
  for (const auto& [name, value] : cases)
    result = select(function == static_cast<int>(name), value, result);
  return result;
}

// Computes any BinaryFunction. Each is one rounded operation, so vector and scalar code agree.
inline Expr Combined(const Expr& function, const Expr& a, const Expr& b) {
  using enum BinaryFunction;
  const auto is = [&](BinaryFunction name) { return function == static_cast<int>(name); };
  return strict_float(select(is(kAdd), a + b, is(kSub), a - b, is(kMul), a * b, a / b));
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_GENERATORS_FUNCTIONS_H_
