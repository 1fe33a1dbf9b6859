// Runs a suite on each instruction set of the host, and holds the references that suites share.

#ifndef TESTS_KERNELS_KERNEL_TEST_H_
#define TESTS_KERNELS_KERNEL_TEST_H_

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "kernels/function.h"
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

inline double Reference(UnaryFunction function, double x) {
  using std::numbers::pi;
  switch (function) {
    case UnaryFunction::kRelu:
      return x < 0 ? 0 : x;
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

#endif  // TESTS_KERNELS_KERNEL_TEST_H_
