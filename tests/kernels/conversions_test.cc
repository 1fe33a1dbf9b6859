// Tests the conversions that come before and after a quantised GEMM.

#include <algorithm>
#include <bit>

#include "kernels/quantized/bf16_gemm.h"
#include "kernels/quantized/epilogue.h"
#include "kernels/quantized/quantize.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(ConversionsTest);

ZeroPoint RandomZeroPoint(Random& random) {
  const bool is_signed = random.Coin();
  return {is_signed, static_cast<int>(random.Int(0, 255)) - (is_signed ? 128 : 0)};
}

int ReferenceByte(float x, ZeroPoint zero_point) {
  const double least = zero_point.is_signed ? -128 : 0;
  return static_cast<int>(
      std::isnan(x) ? least
                    : std::clamp(std::nearbyint(double{x}) + zero_point.value, least, least + 255));
}

TEST_P(ConversionsTest, QuantizeRoundsHalfToEvenAndDequantizeIsExact) {
  for (int64_t count = 0; count < 100; ++count) {
    const ZeroPoint zero_point = RandomZeroPoint(random_);
    const float scale = count % 2 == 0 ? 0.5F : 0.37F;
    Guarded<float> x(count), back(count);
    for (float& each : x) each = static_cast<float>(random_.Int(-600, 600)) / 4;
    for (const float extreme : {kInfinity, -kInfinity, NAN, 1e30F}) {
      if (count > 0) x[random_.Int(0, count - 1)] = extreme;
    }
    Guarded<uint8_t> bytes(count);
    Quantize(isa(), x.data(), count, scale, zero_point, bytes.data());
    Dequantize(isa(), bytes.data(), count, scale, zero_point, back.data());
    for (int64_t i = 0; i < count; ++i) {
      ASSERT_EQ(zero_point.ToInt(bytes[i]), ReferenceByte(x[i] / scale, zero_point)) << x[i];
      ASSERT_EQ(back[i], static_cast<float>(zero_point.ToInt(bytes[i]) - zero_point.value) * scale);
    }
  }
}

TEST_P(ConversionsTest, EpilogueHasTheBitsOfSeparateSteps) {
  for (int round = 0; round < 200; ++round) {
    const int64_t rows = random_.Int(1, 4), columns = random_.Int(1, 70), stride = columns + 3;
    const auto kind = static_cast<SumKind>(round % 2);
    Guarded<int32_t> whole(rows * columns), sums(rows * columns), offsets(columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      whole[i] = static_cast<int32_t>(random_.Int(-300, 300));
      sums[i] = kind == SumKind::kIntegers ? whole[i]
                                           : std::bit_cast<int32_t>(static_cast<float>(whole[i]));
    }
    Guarded<float> scales = random_.Floats(columns), biases = random_.Floats(columns);
    // Ties, scales above 1, and offsets that a float cannot hold.
    for (int64_t c = 0; c < columns; c += 2) {
      scales[c] = c % 4 == 0 ? 1.5F : 1e-7F;
      biases[c] = 0;
      offsets[c] = kind == SumKind::kFloats ? 0 : c % 4 == 0 ? 7 : 1'000'000'007;
    }
    const Guarded<float> residual = random_.Floats(rows * stride);
    const bool adds = random_.Coin();
    const float low = random_.Coin() ? -20.5F : -kInfinity;
    const ZeroPoint zero_point = RandomZeroPoint(random_);
    Guarded<float> floats(rows * stride, 7);
    Guarded<uint8_t> bytes(rows * stride, 7);
    const Epilogue epilogue = {isa(), kind, offsets.data(), scales.data(), biases.data()};
    epilogue.ToFloats({sums.data(), rows, columns}, 0.3F, adds ? residual.data() : nullptr,
                      {.alpha = low}, {floats.data(), rows, columns, stride});
    epilogue.ToInt8({sums.data(), rows, columns}, {low, kInfinity}, zero_point,
                    {bytes.data(), rows, columns, stride});

    for (int64_t i = 0; i < rows * stride; ++i) {
      const auto [row, c] = std::div(i, stride);
      if (c >= columns) {
        ASSERT_TRUE(floats[i] == 7 && bytes[i] == 7);
        continue;
      }
      const auto sum = static_cast<float>(whole[row * columns + c] + offsets[c]);
      ASSERT_EQ(floats[i],
                std::max(sum * (0.3F * scales[c]) + biases[c] + (adds ? residual[i] : 0), low));
      if (kind == SumKind::kFloats) continue;
      ASSERT_EQ(zero_point.ToInt(bytes[i]),
                ReferenceByte(std::max(sum * scales[c] + biases[c], low), zero_point));
    }
  }
}

TEST_P(ConversionsTest, BfloatsRoundHalfToEvenInRowsAndWeights) {
  Guarded<float> x = random_.Floats(67);
  std::ranges::copy(std::vector{1 + 0x1p-8F, 1 + 0x3p-8F, kInfinity,
                                std::bit_cast<float>(0x7f800001), std::bit_cast<float>(~0U)},
                    x.begin());
  const GemmTile tile = {.encoding = Encoding::kBf16, .panel = 1};
  const PackedGemm gemm = PackedBf16Gemm(tile, std::ssize(x), 1);
  Guarded<uint32_t> row(gemm.words, ~0U), column(gemm.words);
  EncodeBf16Rows(isa(), gemm, {x.data(), 1, std::ssize(x)}, row.data());
  PackBf16Weights(gemm, {x.data(), 1, std::ssize(x)}, 0, column.data());
  x.push_back(0);
  for (const Guarded<uint32_t>& words : {row, column}) {
    for (size_t k = 0; k < x.size(); ++k) {
      const auto actual = std::bit_cast<float>(words[k / 2] >> (k % 2 * 16) << 16);
      ASSERT_TRUE(std::isnan(x[k]) ? std::isnan(actual) : actual == NearestBfloat(x[k])) << k;
    }
  }
}

TEST_P(ConversionsTest, RangeMatchesReference) {
  for (int64_t count = 0; count < 30'000; count += count < 150 ? 1 : count) {
    Guarded<float> x = random_.Floats(count);
    if (count > 0) x[random_.Int(0, count - 1)] = NAN;
    std::pair<float, float> expected;
    for (const float each : x)
      expected = {std::fmin(expected.first, each), std::fmax(expected.second, each)};
    ASSERT_EQ(RangeAroundZero(isa(), x.data(), count), expected);
  }
}

}  // namespace
}  // namespace ragtime::kernels
