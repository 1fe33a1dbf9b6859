// The kernels that scale their sums in registers, against the same sums and a Finish.

#include "kernels/quantized/bfloats.h"
#include "kernels/quantized/epilogue.h"
#include "kernels/quantized/integer_depthwise.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/random_windows.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(ScalingTest);

Guarded<uint8_t> RandomBytes(Random& random, int64_t count) {
  Guarded<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = random.Int(0, 255);
  return bytes;
}

ZeroPoint RandomCode(Random& random) {
  const bool is_signed = random.Coin();
  return {is_signed, static_cast<int>(random.Int(0, 255)) - (is_signed ? 128 : 0)};
}

// Scales of 1/1024 make ties, and large ones saturate.
struct RandomFinish {
  RandomFinish(Random& random, Isa isa, SumKind kind, int64_t columns)
      : offsets(columns),
        scales(random.Floats(columns, 0.003F)),
        biases(random.Floats(columns)),
        bounds(random.Coin() ? -30.5F : -kInfinity, random.Coin() ? 70.2F : kInfinity) {
    for (int64_t c = 0; c < columns; ++c) {
      offsets[c] = static_cast<int32_t>(random.Int(-999, 999));
      if (c % 3 == 0) std::tie(scales[c], biases[c]) = std::pair(c % 9 == 0 ? 1e6F : 0x1p-10F, 0);
    }
    finish = {isa, kind, offsets.data(), scales.data(), biases.data()};
  }

  Guarded<int32_t> offsets;
  Guarded<float> scales, biases;
  std::pair<float, float> bounds;
  Finish finish;
};

TEST_P(ScalingTest, TilesHaveTheBitsOfFinish) {
  for (const Element element : {Element::kBytes, Element::kBfloats}) {
    for (const WordTile* tile : WordTiles(isa(), element)) {
      for (int round = 0; round < 60; ++round) {
        SCOPED_TRACE(testing::Message() << tile->name << ", round " << round);
        const bool of_bytes = element == Element::kBytes, centred = random_.Coin();
        const int64_t count = random_.Int(1, 19), depth = 4 * random_.Int(1, 9);
        const int64_t columns = kScaledColumns * random_.Int(1, 4),
                      stride = columns + random_.Int(0, 3);
        const PackedGemm product = of_bytes ? IntegerProduct(*tile, depth, columns, centred)
                                            : BfloatProduct(*tile, depth, columns);
        const Guarded<uint8_t> x = RandomBytes(random_, count * depth),
                               weights = RandomBytes(random_, columns * depth);
        const Guarded<float> floats = random_.Floats(std::max(count, columns) * depth, 99);
        const ZeroPoint code = RandomCode(random_), to = RandomCode(random_);
        Guarded<uint32_t> packed(product.size()), encoded(count * product.row_size());
        for (int64_t c = 0; c < columns; ++c) {
          of_bytes ? PackIntegers(product, {weights.data(), 1, depth}, c, {true, centred ? 0 : 5},
                                  packed.data())
                   : PackBfloats(product, {floats.data(), 1, depth}, c, packed.data());
        }
        of_bytes ? EncodeIntegers(product, {x.data(), count, depth}, code, encoded.data())
                 : EncodeBfloats(isa(), product, {floats.data(), count, depth}, encoded.data());
        WordRows rows = product.Rows(encoded.data(), count);
        Guarded<int32_t> scratch(count * kSumsWidth);
        const Matrix<const int32_t> sums = product.Multiply(rows, packed.data(), 0, scratch.data());
        const auto zero = static_cast<uint32_t>(code.zero);
        if (NeedsNoEncoding(product, code.is_signed))
          rows = {&zero, 0, reinterpret_cast<const uint32_t*>(x.data()), depth / 4, count};

        const RandomFinish random(random_, isa(), of_bytes ? SumKind::kIntegers : SumKind::kFloats,
                                  columns);
        const Activation activation = {.alpha = random.bounds.first, .beta = random.bounds.second};
        const Guarded<float> row_scales = random_.Floats(count),
                             addends = random_.Floats(count * stride);
        const float* residual = random_.Coin() ? addends.data() : nullptr;
        Guarded<float> expected(count * stride, 7), actual = expected;
        for (int64_t row = 0; row < count; ++row) {
          random.finish.ToFloats({&sums(row, 0), 1, columns}, row_scales[row],
                                 residual != nullptr ? residual + row * stride : nullptr,
                                 activation, {&expected[row * stride], 1, columns});
        }
        product.Multiply(rows, packed.data(), 0,
                         random.finish.ScalingTo({actual.data(), count, columns, stride},
                                                 row_scales.data(), residual, activation));
        ASSERT_TRUE(SameBits(actual.data(), expected.data(), count * stride));
        if (!of_bytes) continue;

        Guarded<uint8_t> expected_bytes(count * stride, 7), bytes = expected_bytes;
        random.finish.ToBytes(sums, random.bounds, to,
                              {expected_bytes.data(), count, columns, stride});
        product.Multiply(
            rows, packed.data(), 0,
            random.finish.ScalingTo({bytes.data(), count, columns, stride}, random.bounds, to));
        ASSERT_EQ(bytes, expected_bytes);
      }
    }
  }
}

TEST_P(ScalingTest, DepthwiseTileHasTheBitsOfFinish) {
  const WordTile& tile = *WordTiles(isa(), Element::kBytes).back();
  if (tile.depthwise == nullptr) GTEST_SKIP() << tile.name << " has no depthwise kernel";
  for (int round = 0; round < 100;) {
    const Windows windows = {.y = RandomAxis(random_, 7), .x = RandomAxis(random_, 12)};
    const int64_t channels = random_.Int(kByteWindowChannels, 70);
    IntegerDepthwise problem = {isa(), windows, channels, nullptr, RandomCode(random_)};
    if (!problem.Suits(tile)) continue;
    const Guarded<uint8_t> input = RandomBytes(random_, windows.input_pixels() * channels);
    Guarded<float> weights(10 * channels);
    for (int64_t at = channels; at < std::ssize(weights); ++at) {
      weights[at % channels] += weights[at] = static_cast<float>(random_.Int(-128, 127));
    }
    problem.input = input.data();
    problem.weights = weights.data();
    const RandomFinish random(random_, isa(), SumKind::kIntegers, channels);
    const ZeroPoint to = RandomCode(random_);

    const int64_t first = random_.Int(0, windows.y.output - 1), width = windows.x.output;
    Guarded<uint8_t> expected(windows.output_pixels() * channels, 7), actual = expected;
    Guarded<int32_t> scratch(problem.ScratchSize());
    for (int64_t line = first; line < windows.y.output; ++line) {
      random.finish.ToBytes(problem.Run(line, line + 1, scratch.data()), random.bounds, to,
                            {&expected[line * width * channels], width, channels});
    }
    problem.Run(tile, first, windows.y.output,
                random.finish.ScalingTo({&actual[first * width * channels], width, channels},
                                        random.bounds, to));
    ASSERT_EQ(actual, expected) << "round " << round;
    ++round;
  }
}

}  // namespace
}  // namespace ragtime::kernels
