#include "kernels/f32/elementwise.h"

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

using enum UnaryFunction;
using enum BinaryFunction;
ON_EACH_ISA(ElementwiseTest);

TEST_P(ElementwiseTest, ActivationMatchesReference) {
  constexpr int64_t kRows = 50, kColumns = 83;
  const Guarded<float> slopes = random_.Floats(kColumns);
  for (int function = 0; function < kUnaryFunctions; ++function) {
    const Activation activation = RandomActivation(random_, function, slopes);
    for (const float bound : {1e-6F, 1.0F, 10.0F, 85.0F}) {
      const Guarded<float> input = random_.Floats(kRows * kColumns, bound);
      Guarded<float> output(input.size());
      Activate(isa(), activation, {input.data(), kRows, kColumns},
               {output.data(), kRows, kColumns});
      for (size_t i = 0; i < input.size(); ++i) {
        const double expected = Reference(activation, input[i], i % kColumns);
        // These are x, or 1, times a probability whose error is absolute.
        const UnaryFunction kind = activation.function;
        const double scale = kind == kGelu || kind == kGeluTanh || kind == kHardSwish ? input[i]
                             : kind == kHardSigmoid                                   ? 1
                                                                                      : expected;
        ASSERT_NEAR(output[i], expected, 5 * kEpsilon * std::abs(scale))
            << "function " << function << " of " << input[i];
      }
    }
  }
}

TEST_P(ElementwiseTest, ActivationHandlesExtremes) {
  const Guarded<float> slopes = {0.5F};
  for (int function = 0; function < kUnaryFunctions; ++function) {
    const Activation activation = RandomActivation(random_, function, slopes);
    for (const float x :
         {NAN, kInfinity, -kInfinity, 0.0F, 1e30F, -1e30F, 88.7F, 200.0F, -200.0F}) {
      SCOPED_TRACE(testing::Message() << "function " << function << " of " << x);
      float y = x;
      Activate(isa(), activation, {&y, 1, 1});
      const auto expected = static_cast<float>(Reference(activation, x));
      if (std::isnan(expected)) {
        EXPECT_TRUE(std::isnan(y)) << y;
      } else {
        EXPECT_FLOAT_EQ(y, expected);
      }
    }
  }
}

TEST_P(ElementwiseTest, ExpUnderflowsGradually) {
  for (const float x : {-86.0F, -87.5F, -95.0F, -103.0F, -105.0F}) {
    float y = x;
    Activate(isa(), {kExp}, {&y, 1, 1});
    EXPECT_FLOAT_EQ(y, std::exp(x)) << x;
  }
}

TEST_P(ElementwiseTest, ActivationHasTheSameBitsAtEveryPosition) {
  const Guarded<float> slopes = random_.Floats(1003);
  for (int function = 0; function < kUnaryFunctions; ++function) {
    const Activation activation = RandomActivation(random_, function, slopes);
    Guarded<float> alone = random_.Floats(1003, 5);
    Guarded<float> together = alone;
    Activate(isa(), activation, {together.data(), 1, 1003});
    for (int64_t i = 0; i < 1003; ++i) Activate(isa(), activation.From(i), {&alone[i], 1, 1});
    ASSERT_TRUE(SameBits(alone.data(), together.data(), 1003)) << function;
  }
}

TEST_P(ElementwiseTest, BinaryIsExact) {
  for (int i = 0; i < 400; ++i) {
    const int64_t count = random_.Int(1, 70);
    const int64_t a_stride = random_.Int(0, 2);
    const int64_t b_stride = random_.Int(0, 2);
    Guarded<float> a = random_.Floats((count - 1) * a_stride + 1);
    const Guarded<float> b = random_.Floats((count - 1) * b_stride + 1);
    a[random_.Int(0, count - 1) * a_stride] = -kInfinity;
    const BinaryFunction function = std::array{kAdd, kSub, kMul, kDiv}[i % 4];

    Guarded<float> output(count);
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
