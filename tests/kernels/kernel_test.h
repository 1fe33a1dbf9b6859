// Runs a suite on each instruction set of the host, and holds the references that suites share.

#ifndef RAGTIME_TESTS_KERNELS_KERNEL_TEST_H_
#define RAGTIME_TESTS_KERNELS_KERNEL_TEST_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <span>
#include <string>
#include <vector>

#include "kernels/f32/activation.h"
#include "kernels/isa.h"
#include "tests/random.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ON_EACH_ISA(Suite)                                         \
  using Suite = KernelTest;                                        \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(HostIsas()), \
                           [](const auto& test) { return std::string(IsaName(test.param)); })
// NOLINTEND(bugprone-macro-parentheses)

namespace ragtime::kernels {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kEpsilon = std::numeric_limits<float>::epsilon();

class KernelTest : public testing::TestWithParam<Isa> {
 protected:
  static Isa isa() { return GetParam(); }

  Random random_{1};
};

inline bool SameBits(const float* a, const float* b, int64_t count) {
  return count == 0 || std::memcmp(a, b, count * sizeof(float)) == 0;
}

// For a number that is not tiny.
inline double NearestBfloat(double x) {
  int exponent = 0;
  const double fraction = std::frexp(x, &exponent);
  return std::ldexp(std::nearbyint(fraction * 256), exponent - 8);
}

// `slopes` has one for each column.
inline Activation RandomActivation(Random& random, int function, std::span<const float> slopes) {
  const auto kind = static_cast<UnaryFunction>(function);
  return {kind, kind == UnaryFunction::kClip ? -0.5F : 0.25F, random.Coin() ? 0.5F : 0.75F,
          kind == UnaryFunction::kPRelu ? slopes.data() : nullptr};
}

// Any but Exp, which would magnify the errors of its input.
inline Activation GentleActivation(Random& random, std::span<const float> slopes) {
  const auto function = static_cast<int>(random.Int(0, kUnaryFunctions - 1));
  return RandomActivation(random, function == static_cast<int>(UnaryFunction::kExp) ? 0 : function,
                          slopes);
}

inline double Reference(const Activation& activation, double x, int64_t column = 0) {
  using std::numbers::pi;
  const auto [function, alpha, beta, slopes] = activation;
  switch (function) {
    case UnaryFunction::kClip:
      return std::clamp<double>(x, alpha, beta);
    case UnaryFunction::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case UnaryFunction::kPRelu:
      return x < 0 ? slopes[column] * x : x;
    case UnaryFunction::kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case UnaryFunction::kHardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case UnaryFunction::kSwish:
      return x / (1 + std::exp(-alpha * x));
    case UnaryFunction::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case UnaryFunction::kTanh:
      return std::tanh(x);
    case UnaryFunction::kGelu:
      return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case UnaryFunction::kGeluTanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
    case UnaryFunction::kErf:
      return std::erf(x);
    case UnaryFunction::kExp:
      break;
  }
  return std::exp(x);
}

inline std::vector<double> ReferenceSoftmax(std::vector<double> row) {
  const double highest = *std::max_element(row.begin(), row.end());
  double total = 0;
  for (double& x : row) total += x = std::exp(x - highest);
  for (double& x : row) x /= total;
  return row;
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_TESTS_KERNELS_KERNEL_TEST_H_
