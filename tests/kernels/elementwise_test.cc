#include "kernels/elementwise.h"

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

using enum UnaryFunction;
using enum BinaryFunction;
constexpr UnaryFunction kUnaryFunctions[] = {kRelu, kSigmoid, kTanh, kGelu, kGeluTanh, kErf, kExp};

ON_EACH_ISA(ElementwiseTest);

TEST_P(ElementwiseTest, UnaryMatchesReference) {
  for (const UnaryFunction function : kUnaryFunctions) {
    for (const float bound : {1e-6F, 1.0F, 10.0F, 85.0F}) {
      const std::vector<float> input = random_.Floats(4001, bound);
      std::vector<float> output(input.size());
      Unary(isa(), function, input.data(), output.data(), std::ssize(input));
      for (size_t i = 0; i < input.size(); ++i) {
        const double expected = Reference(function, input[i]);
        // GELU is x times a probability whose error is absolute.
        const double scale = function == kGelu || function == kGeluTanh ? input[i] : expected;
        ASSERT_NEAR(output[i], expected, 5 * kEpsilon * std::abs(scale))
            << "function " << static_cast<int>(function) << " of " << input[i];
      }
    }
  }
}

TEST_P(ElementwiseTest, UnaryHandlesExtremes) {
  for (const UnaryFunction function : kUnaryFunctions) {
    for (const float x :
         {NAN, kInfinity, -kInfinity, 0.0F, 1e30F, -1e30F, 88.7F, 200.0F, -200.0F}) {
      SCOPED_TRACE(testing::Message() << "function " << static_cast<int>(function) << " of " << x);
      float y = 0;
      Unary(isa(), function, &x, &y, 1);
      const auto expected = static_cast<float>(Reference(function, x));
      if (std::isnan(expected)) {
        EXPECT_TRUE(std::isnan(y)) << y;
      } else {
        EXPECT_FLOAT_EQ(y, expected);
      }
    }
  }
}

TEST_P(ElementwiseTest, UnaryHasTheSameBitsAtEveryPosition) {
  for (const UnaryFunction function : kUnaryFunctions) {
    const std::vector<float> input = random_.Floats(1003, 5);
    std::vector<float> together = input;
    Unary(isa(), function, together.data(), together.data(), std::ssize(together));
    for (size_t i = 0; i < input.size(); ++i) {
      float alone = 0;
      Unary(isa(), function, &input[i], &alone, 1);
      ASSERT_TRUE(SameBits(&alone, &together[i], 1)) << static_cast<int>(function) << " at " << i;
    }
  }
}

TEST_P(ElementwiseTest, BinaryIsExact) {
  for (int i = 0; i < 400; ++i) {
    const int64_t count = random_.Int(1, 70);
    const int64_t a_stride = random_.Int(0, 2);
    const int64_t b_stride = random_.Int(0, 2);
    std::vector<float> a = random_.Floats(2 * count);
    const std::vector<float> b = random_.Floats(2 * count);
    a[random_.Int(0, count)] = -kInfinity;
    const BinaryFunction function = std::array{kAdd, kSub, kMul, kDiv}[i % 4];

    std::vector<float> output(count);
    Binary(isa(), function, a.data(), a_stride, b.data(), b_stride, output.data(), count);
    for (int64_t j = 0; j < count; ++j) {
      const float x = a[j * a_stride];
      const float y = b[j * b_stride];
      ASSERT_EQ(output[j], (std::array{x + y, x - y, x * y, x / y}[i % 4]));
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
