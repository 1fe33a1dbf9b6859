#include "kernels/f32/normalize.h"

#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

constexpr int64_t kRows = 3;

ON_EACH_ISA(NormalizeTest);

TEST_P(NormalizeTest, SoftmaxMatchesReferenceAndEachRowAlone) {
  for (int64_t n = 1; n < 150; ++n) {
    Guarded<float> input = random_.Floats(kRows * n, 8);
    if (n > 1) input[random_.Int(0, n - 1)] = -kInfinity;
    input[n + random_.Int(0, n - 1)] = std::numeric_limits<float>::lowest();
    Guarded<float> output(input.size());
    Softmax(isa(), input.data(), output.data(), kRows, n);

    for (int64_t row = 0; row < kRows; ++row) {
      const float* x = &input[row * n];
      const std::vector<double> expected = ReferenceSoftmax({x, x + n});
      for (int64_t i = 0; i < n; ++i) {
        ASSERT_NEAR(output[row * n + i], expected[i], 20 * kEpsilon * expected[i])
            << "length " << n;
      }
      Guarded<float> alone(n);
      Softmax(isa(), x, alone.data(), 1, n);
      ASSERT_TRUE(SameBits(alone.data(), &output[row * n], n));
    }
  }
}

TEST_P(NormalizeTest, SoftmaxOfNothingButMinusInfinityIsNan) {
  Guarded<float> input(70, -kInfinity);
  Guarded<float> output(input.size());
  Softmax(isa(), input.data(), output.data(), 1, std::ssize(input));
  for (const float y : output) EXPECT_TRUE(std::isnan(y));
}

TEST_P(NormalizeTest, LayerNormMatchesReferenceAndEachRowAlone) {
  constexpr float kLayerEpsilon = 1e-3F;
  constexpr float kOffset = 50;  // Ruins a variance that is computed in one pass.
  for (int64_t n = 1; n < 150; ++n) {
    Guarded<float> input = random_.Floats(kRows * n);
    for (float& x : input) x += kOffset;
    const Guarded<float> scale = random_.Floats(n);
    const Guarded<float> bias = random_.Floats(n);
    Guarded<float> output(input.size());
    LayerNorm(isa(), input.data(), scale.data(), bias.data(), kLayerEpsilon, output.data(), kRows,
              n);

    for (int64_t row = 0; row < kRows; ++row) {
      const float* x = &input[row * n];
      double mean = 0;
      double variance = 0;
      for (int64_t i = 0; i < n; ++i) mean += x[i] / static_cast<double>(n);
      for (int64_t i = 0; i < n; ++i) variance += std::pow(x[i] - mean, 2) / static_cast<double>(n);
      const double gain = 1 / std::sqrt(variance + kLayerEpsilon);
      for (int64_t i = 0; i < n; ++i) {
        ASSERT_NEAR(output[row * n + i], (x[i] - mean) * gain * scale[i] + bias[i],
                    4 * kEpsilon * kOffset * gain)
            << "length " << n;
      }
      Guarded<float> alone(n);
      LayerNorm(isa(), x, scale.data(), bias.data(), kLayerEpsilon, alone.data(), 1, n);
      ASSERT_TRUE(SameBits(alone.data(), &output[row * n], n));
    }
  }
}

TEST_P(NormalizeTest, RmsNormMatchesReferenceAndEachRowAlone) {
  constexpr float kNormEpsilon = 1e-3F;
  for (int64_t n = 1; n < 150; ++n) {
    const Guarded<float> input = random_.Floats(kRows * n);
    const Guarded<float> scale = random_.Floats(n);
    Guarded<float> output(input.size());
    RmsNorm(isa(), input.data(), scale.data(), kNormEpsilon, output.data(), kRows, n);

    for (int64_t row = 0; row < kRows; ++row) {
      const float* x = &input[row * n];
      double power = 0;
      for (int64_t i = 0; i < n; ++i) power += std::pow(x[i], 2) / static_cast<double>(n);
      const double gain = 1 / std::sqrt(power + kNormEpsilon);
      for (int64_t i = 0; i < n; ++i)
        ASSERT_NEAR(output[row * n + i], x[i] * gain * scale[i], 8 * kEpsilon * gain) << n;
      Guarded<float> alone(n);
      RmsNorm(isa(), x, scale.data(), kNormEpsilon, alone.data(), 1, n);
      ASSERT_TRUE(SameBits(alone.data(), &output[row * n], n));
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
