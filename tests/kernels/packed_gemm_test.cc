// Tests the int8, BF16 and binary GEMMs, on every tile that the host runs.

#include <algorithm>
#include <bit>
#include <span>

#include "kernels/quantized/bf16_gemm.h"
#include "kernels/quantized/binary_gemm.h"
#include "kernels/quantized/int8_gemm.h"
#include "kernels/quantized/quantize_floats.h"
#include "tests/kernels/int8_tiles.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(PackedGemmTest);

struct Sizes {
  Sizes(Random& random, int64_t most_channels)
      : rows(random.Int(1, random.Coin() ? 19 : PackedGemm::kMostBlockRows)),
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
  for (const GemmTile* tile : AllTiles(isa(), Element::kInt8)) {
    for (int round = 0; round < 80; ++round) {
      const Sizes n(random_, round % 5 == 0 ? 300 : round % 5 == 1 ? 60 : 20);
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
      // In every third round, most weights are small enough not to spill.
      for (uint8_t& each : weights) {
        const bool small = round % 3 == 0 && random_.Int(0, 20) > 0;
        each = small ? random_.Int(-50, 50) + (w_signed ? 0 : 128) : draw(w_signed);
      }
      std::vector<ZeroPoint> zero_points(n.columns, {w_signed});
      for (ZeroPoint& zero_point : zero_points)
        zero_point.value = symmetric ? zero_point.middle() : static_cast<int>(draw(w_signed));

      const FilterBank<uint8_t> bank = {weights.data(), n.taps, n.channels};
      const PackedGemm gemm = LayoutFor(*tile, bank, n.columns, w_signed, symmetric);
      const Guarded<int32_t> sums = Multiply(
          gemm, n.rows,
          [&](int64_t c, uint32_t* to) {
            PackInt8Weights(gemm, bank, c, zero_points[c], to);
            Guarded<uint8_t> unpacked(n.depth());
            UnpackInt8Weights(gemm, to, n.depth(), c, zero_points[c], unpacked.data());
            for (int64_t k = 0; k < n.depth(); ++k)
              ASSERT_EQ(unpacked[k], weights[n.Weight(c, k)]) << tile->name;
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

TEST_P(PackedGemmTest, SpillsAreCountedAlikeInBlocksAndAreFewOnlyForSmallWeights) {
  constexpr int64_t kDepth = 100, kColumns = 20, kCut = 16;
  for (const int largest : {32, 40, 127}) {
    Guarded<uint8_t> weights(kColumns * kDepth);
    for (uint8_t& each : weights) each = random_.Int(-largest, largest);
    SpillCounter whole(kDepth, kColumns, true), by_filters = whole, along_k = whole;
    whole.Add({weights.data(), 1, kDepth}, 0, kColumns);
    by_filters.Add({weights.data(), 1, kDepth}, 0, kCut);
    by_filters.Add({&weights[kCut * kDepth], 1, kDepth}, kCut, kColumns - kCut);
    along_k.Add({weights.data(), 1, kCut, kDepth}, 0, kColumns);
    along_k.Add({&weights[kCut], 1, kDepth - kCut, kDepth}, 0, kColumns);
    EXPECT_EQ(by_filters.longest(), whole.longest());
    EXPECT_EQ(along_k.longest(), whole.longest());
    EXPECT_EQ(whole.longest() == 0, largest == 32);
    EXPECT_EQ(whole.AreFew(), largest < 127);
  }
}

// Multiplies floats through int8, and scales the sums back.
std::vector<float> MultiplyFloats(Isa isa, const GemmTile& tile, Matrix<const float> x,
                                  const float* weights, int64_t columns) {
  const PackedGemm gemm = PackedInt8Gemm(tile, x.columns, columns, /*symmetric=*/true);
  Guarded<float> row_scales(x.rows), scales(columns);
  const Guarded<int32_t> sums = Multiply(
      gemm, x.rows,
      [&](int64_t c, uint32_t* to) {
        scales[c] = QuantizeWeights(isa, gemm, {weights, 1, x.columns}, c, to);
      },
      [&](uint32_t* to) { QuantizeRows(isa, gemm, x, to, row_scales.data()); });
  std::vector<float> products(sums.size());
  for (int64_t i = 0; i < std::ssize(sums); ++i)
    products[i] = static_cast<float>(sums[i]) * row_scales[i / columns] * scales[i % columns];
  return products;
}

TEST_P(PackedGemmTest, QuantizedFloatsHaveOnlyRoundingErrorsAndKeepTheirBitsInAnyRowAndTile) {
  for (const GemmTile* tile : AllTiles(isa(), Element::kInt8)) {
    for (int round = 0; round < 40; ++round) {
      SCOPED_TRACE(testing::Message() << tile->name << ", round " << round);
      const int64_t rows = random_.Int(1, 11), columns = random_.Int(1, 20);
      const int64_t depth = random_.Int(kShortestQuantizedRow, 150), stride = depth + round % 2;
      Guarded<float> x = random_.Floats(rows * stride, std::exp2f(random_.Int(-40, 40)));
      Guarded<float> weights = random_.Floats(columns * depth);
      // Operands of one sign have errors that do not cancel, and would saturate a 16-bit sum.
      for (float& each : x)
        each = round % 4 == 0 ? std::abs(each) : round % 4 == 1 ? -std::abs(each) : each;
      for (float& each : weights) each = round % 3 == 0 ? 1 + each / 8 : each;
      const std::vector<float> products =
          MultiplyFloats(isa(), *tile, {x.data(), rows, depth, stride}, weights.data(), columns);

      for (int64_t i = 0; i < std::ssize(products); ++i) {
        const std::span<const float> a(&x[i / columns * stride], depth),
            w(&weights[i % columns * depth], depth);
        const auto [low, high] = std::ranges::minmax(a);
        const double step = (std::max(high, 0.0F) - std::min(low, 0.0F)) / 255.0;
        const double largest = std::max(std::ranges::max(w), -std::ranges::min(w));
        const double weight_step = largest / (isa() == Isa::kAvx2 ? 31 : 127);
        double expected = 0, variance = 0;
        for (int64_t k = 0; k < depth; ++k) {
          expected += double{a[k]} * w[k];
          variance += (std::pow(step * w[k], 2) + std::pow(weight_step * a[k], 2)) / 12;
        }
        ASSERT_NEAR(products[i], expected, 6 * std::sqrt(variance));
      }
      const int64_t row = random_.Int(0, rows - 1);
      const std::vector<float> alone = MultiplyFloats(
          isa(), FastestInt8Tile(isa()), {&x[row * stride], 1, depth}, weights.data(), columns);
      ASSERT_TRUE(SameBits(alone.data(), &products[row * columns], columns));
    }
  }
}

TEST_P(PackedGemmTest, AValueThatIsNotFiniteSpoilsOnlyItsOwnRowOrColumn) {
  constexpr int64_t kDepth = 37, kSide = 3;
  for (const float value : {NAN, -NAN, kInfinity, -kInfinity}) {
    Guarded<float> x = random_.Floats(kSide * kDepth), weights = random_.Floats(kSide * kDepth);
    std::fill_n(x.data(), kDepth, 0);
    x[kDepth + random_.Int(0, kDepth - 1)] = weights[kDepth + random_.Int(0, kDepth - 1)] = value;
    const std::vector<float> products = MultiplyFloats(
        isa(), FastestInt8Tile(isa()), {x.data(), kSide, kDepth}, weights.data(), kSide);
    for (int64_t i = 0; i < kSide * kSide; ++i)
      EXPECT_EQ(std::isnan(products[i]), i / kSide == 1 || i % kSide == 1) << value << " at " << i;
    EXPECT_EQ(products[0], 0);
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
  for (size_t round = 0; round < 40 * tiles.size(); ++round) {
    const Sizes n(random_, 50);
    const Guarded<float> x = random_.Floats(n.rows * n.depth()),
                         weights = random_.Floats(n.columns * n.depth());
    const PackedGemm gemm = PackedBf16Gemm(*tiles[round / 40], n.depth(), n.columns);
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
