// Tests the int8, BF16 and binary GEMMs, on every tile that the host runs.

#include <algorithm>
#include <bit>
#include <span>

#include "kernels/quantized/bf16_gemm.h"
#include "kernels/quantized/binary_gemm.h"
#include "kernels/quantized/int8_gemm.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(PackedGemmTest);

struct Sizes {
  Sizes(Random& random, int64_t most_channels)
      : rows(random.Int(1, 19)),
        taps(random.Int(1, 3)),
        channels(random.Int(1, most_channels)),
        columns(random.Int(1, 80)) {}
  int64_t depth() const { return taps * channels; }
  // Weights are [column, channel, tap], and rows [tap, channel].
  int64_t Weight(int64_t column, int64_t k) const {
    return column * depth() + k % channels * taps + k / channels;
  }

  int64_t rows, taps, channels, columns;
};

// Scratch space starts as rubbish, as it does in the engine.
template <typename Pack, typename Encode>
Guarded<int32_t> Multiply(const PackedGemm& gemm, int64_t rows, const Pack& pack,
                          const Encode& encode) {
  Guarded<uint32_t> packed(gemm.size()), words(RoundUp(rows, kSpareRows) * gemm.row_size(), ~0U);
  for (int64_t column = 0; column < gemm.columns; ++column) pack(column, packed.data());
  encode(words.data());
  Guarded<int32_t> scratch(RoundUp(rows, kSpareRows) * kSumsWidth), sums(rows * gemm.columns);
  for (int64_t first = 0; first < gemm.columns; first += kSumsWidth) {
    const Matrix<const int32_t> part =
        gemm.Multiply(gemm.Rows(words.data(), rows), packed.data(), first, scratch.data());
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(&part(row, 0), part.columns, &sums[row * gemm.columns + first]);
  }
  return sums;
}

TEST_P(PackedGemmTest, IntegersAreExact) {
  for (const GemmTile* tile : GemmTiles(isa(), Element::kInt8)) {
    for (int round = 0; round < 80; ++round) {
      const Sizes n(random_, round % 10 == 0 ? 300 : 20);
      // Half of the rounds have only the ends of the range, which would saturate a 16-bit sum.
      const auto draw = [&](bool is_signed) {
        return (round % 2 == 0 ? 255 * random_.Int(0, 1) : random_.Int(0, 255)) -
               (is_signed ? 128 : 0);
      };
      const bool x_signed = random_.Coin(), w_signed = random_.Coin(), symmetric = random_.Coin();
      const ZeroPoint x_zero_point = {x_signed, static_cast<int>(draw(x_signed))};
      const int64_t stride = n.depth() + random_.Int(0, 1);
      Guarded<uint8_t> x(n.rows * stride), weights(n.columns * n.depth());
      for (uint8_t& each : x) each = draw(x_signed);
      for (uint8_t& each : weights) each = draw(w_signed);
      std::vector<ZeroPoint> zero_points(n.columns, {w_signed});
      for (ZeroPoint& zero_point : zero_points)
        zero_point.value = symmetric ? zero_point.middle() : static_cast<int>(draw(w_signed));

      const PackedGemm gemm = PackedInt8Gemm(*tile, n.depth(), n.columns, symmetric);
      const Guarded<int32_t> sums = Multiply(
          gemm, n.rows,
          [&](int64_t c, uint32_t* to) {
            PackInt8Weights(gemm, {weights.data(), n.taps, n.channels}, c, zero_points[c], to);
          },
          [&](uint32_t* to) {
            EncodeInt8Rows(gemm, {x.data(), n.rows, n.depth(), stride}, x_zero_point, to);
          });

      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const auto [row, c] = std::div(i, n.columns);
        int32_t expected = 0;
        for (int64_t k = 0; k < n.depth(); ++k) {
          expected += (x_zero_point.ToInt(x[row * stride + k]) - x_zero_point.value) *
                      (zero_points[c].ToInt(weights[n.Weight(c, k)]) - zero_points[c].value);
        }
        ASSERT_EQ(sums[i], expected) << tile->name << ", round " << round;
      }
    }
  }
}

TEST_P(PackedGemmTest, SignsAreExact) {
  for (const GemmTile* tile : GemmTiles(isa(), Element::kBinary)) {
    for (int round = 0; round < 60; ++round) {
      const Sizes n(random_, round % 5 == 0 ? 400 : 70);
      const auto zero_sign = static_cast<int>(random_.Int(-1, 1));
      // In some rounds every sign is opposite, which would overflow a narrow count.
      Guarded<float> x(n.rows * n.depth(), 1), weights(n.columns * n.depth(), -1);
      for (float& each : x) each = round % 10 == 0 ? each : static_cast<float>(random_.Int(-2, 2));
      for (float& each : weights)
        each = round % 10 == 0 ? each : static_cast<float>(random_.Int(-2, 2));

      const PackedGemm gemm = PackedBinaryGemm(*tile, n.taps, n.channels, n.columns);
      Guarded<Signs> signs(n.rows * gemm.words);
      TakeSigns({x.data(), n.rows * n.taps, n.channels}, zero_sign, signs.data());
      const Guarded<int32_t> sums = Multiply(
          gemm, n.rows,
          [&](int64_t c, uint32_t* to) {
            PackBinaryWeights(gemm, {weights.data(), n.taps, n.channels}, c, zero_sign, to);
          },
          [&](uint32_t* to) {
            EncodeBinaryRows(gemm, {signs.data(), n.rows, gemm.words}, to);
          });

      const auto sign = [](float value, int zero) { return value > 0 ? 1 : value < 0 ? -1 : zero; };
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const auto [row, c] = std::div(i, n.columns);
        int32_t expected = 0;
        for (int64_t k = 0; k < n.depth(); ++k) {
          expected += sign(x[row * n.depth() + k], zero_sign) *
                      sign(weights[n.Weight(c, k)], zero_sign > 0 ? 1 : -1);
        }
        ASSERT_EQ(sums[i], expected) << tile->name << ", round " << round;
      }
    }
  }
}

TEST_P(PackedGemmTest, BfloatsMatchReferenceAndKeepTheirBitsInAnyRow) {
  const std::vector<const GemmTile*> tiles = GemmTiles(isa(), Element::kBf16);
  if (tiles.empty()) GTEST_SKIP() << "this CPU has no BF16 instructions for " << IsaName(isa());
  for (int round = 0; round < 40; ++round) {
    const Sizes n(random_, 50);
    const Guarded<float> x = random_.Floats(n.rows * n.depth()),
                         weights = random_.Floats(n.columns * n.depth());
    const PackedGemm gemm = PackedBf16Gemm(*tiles.back(), n.depth(), n.columns);
    const auto multiply = [&](int64_t first, int64_t rows) {
      return Multiply(
          gemm, rows,
          [&](int64_t c, uint32_t* to) {
            PackBf16Weights(gemm, {weights.data(), n.taps, n.channels}, c, to);
          },
          [&](uint32_t* to) {
            EncodeBf16Rows(isa(), gemm, {&x[first * n.depth()], rows, n.depth()}, to);
          });
    };
    const Guarded<int32_t> sums = multiply(0, n.rows);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const auto [row, c] = std::div(i, n.columns);
      double expected = 0, size = 0;
      for (int64_t k = 0; k < n.depth(); ++k) {
        const double term =
            NearestBfloat(x[row * n.depth() + k]) * NearestBfloat(weights[n.Weight(c, k)]);
        expected += term;
        size += std::abs(term);
      }
      ASSERT_NEAR(std::bit_cast<float>(sums[i]), expected, 8 * kEpsilon * size)
          << "round " << round;
    }
    const int64_t row = random_.Int(0, n.rows - 1);
    ASSERT_TRUE(std::ranges::equal(multiply(row, 1), std::span(&sums[row * n.columns], n.columns)));
  }
}

TEST_P(PackedGemmTest, ComparingSumsMatchesReference) {
  const GemmTile& tile = *GemmTiles(isa(), Element::kBinary).back();
  for (const int64_t columns : {1, 31, 32, 33, 64}) {
    constexpr int64_t kRows = 3, kStride = 5;
    Guarded<int32_t> sums(kRows * columns), low(columns), high(columns);
    for (int32_t& sum : sums) sum = static_cast<int32_t>(random_.Int(-3, 3));
    for (int64_t c = 0; c < columns; ++c) {
      low[c] = static_cast<int32_t>(random_.Int(-2, 1));
      high[c] = low[c] + static_cast<int32_t>(random_.Int(-1, 1));
    }
    Guarded<Signs> signs(kRows * kStride);
    CompareSums(tile, {sums.data(), kRows, columns}, low.data(), high.data(), signs.data(),
                kStride);
    for (int64_t i = 0; i < kRows * kStride * 32; ++i) {
      const auto [row, c] = std::div(i, kStride * 32);
      ASSERT_EQ(signs[i / 32].positive >> c % 32 & 1,
                c < columns && sums[row * columns + c] > high[c]);
      ASSERT_EQ(signs[i / 32].negative >> c % 32 & 1,
                c < columns && sums[row * columns + c] < low[c]);
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
