#include "kernels/f32/math.h"

#include <bit>
#include <cmath>
#include <vector>

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

using enum MathFunction;
ON_EACH_ISA(MathTest);

constexpr float kAlpha = 1.25F, kBeta = 0.75F;
constexpr float kTiniest = std::numeric_limits<float>::denorm_min();

double Reference(MathFunction function, double x) {
  const double softplus = std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
  switch (function) {
    // clang-format off
    case kAcos: return std::acos(x);
    case kAcosh: return std::acosh(x);
    case kAsin: return std::asin(x);
    case kAsinh: return std::asinh(x);
    case kAtan: return std::atan(x);
    case kAtanh: return std::atanh(x);
    case kCeil: return std::ceil(x);
    case kCelu: return x > 0 ? x : kAlpha * std::expm1(x / kAlpha);
    case kCos: return std::cos(x);
    case kCosh: return std::cosh(x);
    case kElu: return x < 0 ? kAlpha * std::expm1(x) : x;
    case kFloor: return std::floor(x);
    case kLog: return std::log(x);
    case kMish: return x * std::tanh(softplus);
    case kReciprocal: return 1 / x;
    case kRound: return std::nearbyint(x);
    case kSelu: return kBeta * (x > 0 ? x : kAlpha * std::expm1(x));
    case kShrink: return x < -kAlpha ? x + kBeta : x > kAlpha ? x - kBeta : 0;
    case kSin: return std::sin(x);
    case kSinh: return std::sinh(x);
    case kSoftplus: return softplus;
    case kSoftsign: return x / (1 + std::abs(x));
    case kSqrt: return std::sqrt(x);
    case kTan: return std::tan(x);
    case kThresholdedRelu: break;
      // clang-format on
  }
  return x > kAlpha ? x : 0;
}

// The distance in units of the last place. A NaN or an infinity must be matched.
double Ulps(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (std::isnan(rounded)) return std::isnan(actual) ? 0 : kInfinity;
  if (actual == rounded) return 0;
  if (!std::isfinite(actual) || std::isinf(rounded)) return kInfinity;
  return std::abs(actual - exact) /
         std::max<double>(std::ldexp(kEpsilon, std::ilogb(exact)), kTiniest);
}

std::vector<float> SpecialValues() {
  std::vector<float> values = {NAN};
  for (const float x : {0.0F, kTiniest, 1e-40F, 0x1p-126F, 0.5F, 1.0F, 1.5F, 2.0F, 2.5F, 3.0F,
                        89.4F, 103.0F, 0x1p23F, kLargestAngle, 0x1p26F, 3.4e38F, kInfinity}) {
    for (const float near : {x, std::nextafter(x, 0.0F), std::nextafter(x, kInfinity)})
      values.insert(values.end(), {near, -near});
  }
  return values;
}

// Floats of every exponent, everyday ones, and those next to the zeros of the sine and the cosine.
Guarded<float> Arguments(Random& random) {
  std::vector<float> values = SpecialValues();
  for (int i = 0; i < 4000; ++i) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(random.Int(0, 0xffffffff))));
    const int64_t quarters = random.Int(1, int64_t{1} << random.Int(1, 24));
    values.push_back(static_cast<float>(static_cast<double>(quarters) * std::numbers::pi / 2));
  }
  for (const float bound : {1.0F, 4.0F, 110.0F}) {
    for (const float x : random.Floats(4000, bound)) values.push_back(x);
  }
  return {values.begin(), values.end()};
}

TEST_P(MathTest, IsAccurateForEveryKindOfFloat) {
  const Guarded<float> input = Arguments(random_);
  Guarded<float> output(input.size());
  for (int number = 0; number < kMathFunctions; ++number) {
    const auto function = static_cast<MathFunction>(number);
    const bool is_exact = function == kCeil || function == kFloor || function == kRound ||
                          function == kSqrt || function == kReciprocal;
    Math(isa(), function, kAlpha, kBeta, input.data(), output.data(), std::ssize(input));
    for (size_t i = 0; i < input.size(); ++i) {
      // Here Mish multiplies x by a denormal number, whose last place is coarser than its own.
      const double slack = function == kMish && input[i] < -86 ? std::min(-input[i], 110.0F) : 0;
      ASSERT_LE(Ulps(output[i], Reference(function, input[i])), is_exact ? 0 : 4 + slack)
          << "function " << number << " of " << input[i] << " is " << output[i];
    }
  }
}

TEST_P(MathTest, KeepsTheSignOfZero) {
  for (const MathFunction function :
       {kAsin, kAsinh, kAtan, kAtanh, kCeil, kFloor, kRound, kSin, kSinh, kSqrt, kTan}) {
    for (const float x : {0.0F, -0.0F, 0.25F, -0.25F}) {
      float y = 1;
      Math(isa(), function, kAlpha, kBeta, &x, &y, 1);
      EXPECT_TRUE(std::isnan(y) || std::signbit(y) == std::signbit(x))
          << "function " << static_cast<int>(function) << " of " << x;
    }
  }
}

TEST_P(MathTest, HasTheSameBitsAtEveryPosition) {
  constexpr int64_t kCount = 2203;
  const Guarded<float> input = Arguments(random_);
  Guarded<float> alone(kCount), together(kCount);
  for (int number = 0; number < kMathFunctions; ++number) {
    const auto function = static_cast<MathFunction>(number);
    Math(isa(), function, kAlpha, kBeta, input.data(), together.data(), kCount);
    for (int64_t i = 0; i < kCount; ++i)
      Math(isa(), function, kAlpha, kBeta, &input[i], &alone[i], 1);
    ASSERT_TRUE(SameBits(alone.data(), together.data(), kCount)) << number;
  }
}

TEST_P(MathTest, PowerFollowsTheCLibrary) {
  Guarded<float> bases, exponents;
  const auto add = [&](float base, float exponent) {
    bases.push_back(base);
    exponents.push_back(exponent);
  };
  for (const float base : SpecialValues()) {
    for (const float exponent : SpecialValues()) add(base, exponent);
  }
  for (const float base : Arguments(random_)) {
    add(base, static_cast<float>(random_.Int(-12, 12)) / 2);
    // These results are spread over all the floats.
    add(std::abs(base), static_cast<float>(random_.Int(-150, 128)) / std::log2(std::abs(base)));
  }
  Guarded<float> output(bases.size());
  Power(isa(), bases.data(), exponents.data(), output.data(), std::ssize(bases));
  for (size_t i = 0; i < bases.size(); ++i) {
    const double exact = std::pow(double{bases[i]}, double{exponents[i]});
    ASSERT_LE(Ulps(output[i], exact), 1) << bases[i] << " to the " << exponents[i];
    ASSERT_TRUE(std::isnan(exact) || std::signbit(output[i]) == std::signbit(exact))
        << bases[i] << " to the " << exponents[i];
  }
}

TEST_P(MathTest, WholePowersAreExact) {
  for (float base = -20; base <= 20; ++base) {  // NOLINT(bugprone-float-loop-counter)
    float expected = 1, actual = 0;
    for (const float exponent : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F}) {
      Power(isa(), &base, &exponent, &actual, 1);
      ASSERT_EQ(actual, expected *= base) << base << " to the " << exponent;
    }
  }
}

TEST_P(MathTest, SquaresHaveTheSameBitsBesideOtherPowers) {
  const Guarded<float> bases = random_.Floats(1000, 100);
  Guarded<float> exponents(1000, 2), alone(1000), mixed(1000);
  Power(isa(), bases.data(), exponents.data(), alone.data(), 1000);
  exponents.back() = 3;
  Power(isa(), bases.data(), exponents.data(), mixed.data(), 1000);
  EXPECT_TRUE(SameBits(alone.data(), mixed.data(), 999));
}

}  // namespace
}  // namespace ragtime::kernels
