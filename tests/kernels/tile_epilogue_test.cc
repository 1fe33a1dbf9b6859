// Tests the tiles that apply the epilogue in registers, against their plain sums and an Epilogue.

#include "kernels/quantized/bf16_gemm.h"
#include "kernels/quantized/epilogue.h"
#include "kernels/quantized/int8_depthwise.h"
#include "tests/kernels/int8_tiles.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/random_windows.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(TileEpilogueTest);

Guarded<uint8_t> RandomBytes(Random& random, int64_t count) {
  Guarded<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) byte = random.Int(0, 255);
  return bytes;
}

ZeroPoint RandomZeroPoint(Random& random) {
  const bool is_signed = random.Coin();
  return {is_signed, static_cast<int>(random.Int(0, 255)) - (is_signed ? 128 : 0)};
}

// Scales of 1/1024 make ties, and large ones saturate.
struct RandomEpilogue {
  RandomEpilogue(Random& random, Isa isa, SumKind kind, int64_t columns)
      : offsets(columns),
        scales(random.Floats(columns, 0.003F)),
        biases(random.Floats(columns)),
        bounds(random.Coin() ? -30.5F : -kInfinity, random.Coin() ? 70.2F : kInfinity) {
    for (int64_t c = 0; c < columns; ++c) {
      offsets[c] = static_cast<int32_t>(random.Int(-999, 999));
      if (c % 3 == 0) std::tie(scales[c], biases[c]) = std::pair(c % 9 == 0 ? 1e6F : 0x1p-10F, 0);
    }
    epilogue = {isa, kind, offsets.data(), scales.data(), biases.data()};
  }

  Guarded<int32_t> offsets;
  Guarded<float> scales, biases;
  std::pair<float, float> bounds;
  Epilogue epilogue;
};

TEST_P(TileEpilogueTest, TilesHaveTheBitsOfEpilogue) {
  for (const Element element : {Element::kInt8, Element::kBf16}) {
    for (const GemmTile* tile : AllTiles(isa(), element)) {
      for (int round = 0; round < 60; ++round) {
        SCOPED_TRACE(testing::Message() << tile->name << ", round " << round);
        const bool of_bytes = element == Element::kInt8, symmetric = random_.Coin();
        const int64_t count = random_.Int(1, round % 2 == 0 ? 19 : 70),
                      depth = int64_t{4} * tile->run() * random_.Int(1, round % 3 == 0 ? 9 : 40);
        const int64_t columns = tile->column_step * random_.Int(1, kSumsWidth / tile->column_step),
                      stride = columns + random_.Int(0, 3);
        const Guarded<uint8_t> x = RandomBytes(random_, count * depth),
                               weights = RandomBytes(random_, columns * depth);
        const PackedGemm gemm =
            of_bytes ? LayoutFor(*tile, {weights.data(), 1, depth}, columns, true, symmetric)
                     : PackedBf16Gemm(*tile, depth, columns);
        const Guarded<float> floats = random_.Floats(std::max(count, columns) * depth, 99);
        const ZeroPoint zero_point = RandomZeroPoint(random_), to = RandomZeroPoint(random_);
        Guarded<uint32_t> packed(gemm.size()), encoded(count * gemm.row_size());
        for (int64_t c = 0; c < columns; ++c) {
          of_bytes ? PackInt8Weights(gemm, {weights.data(), 1, depth}, c, {true, symmetric ? 0 : 5},
                                     packed.data())
                   : PackBf16Weights(gemm, {floats.data(), 1, depth}, c, packed.data());
        }
        if (of_bytes) {
          EncodeInt8Rows(gemm, {x.data(), count, depth}, zero_point, encoded.data());
        } else {
          EncodeBf16Rows(isa(), gemm, {floats.data(), count, depth}, encoded.data());
        }
        EncodedRows rows = gemm.Rows(encoded.data(), count);
        Guarded<int32_t> scratch(count * kSumsWidth);
        const Matrix<const int32_t> sums = gemm.Multiply(rows, packed.data(), 0, scratch.data());
        const auto zero = static_cast<uint32_t>(zero_point.value);
        if (NeedsNoEncoding(gemm, zero_point.is_signed))
          rows = {&zero, 0, reinterpret_cast<const uint32_t*>(x.data()), depth / 4, count};

        const RandomEpilogue random(random_, isa(),
                                    of_bytes ? SumKind::kIntegers : SumKind::kFloats, columns);
        const Activation activation = {.alpha = random.bounds.first, .beta = random.bounds.second};
        const Guarded<float> row_scales = random_.Floats(count),
                             addends = random_.Floats(count * stride);
        const float* residual = random_.Coin() ? addends.data() : nullptr;
        Guarded<float> expected(count * stride, 7), actual = expected;
        for (int64_t row = 0; row < count; ++row) {
          random.epilogue.ToFloats({&sums(row, 0), 1, columns}, row_scales[row],
                                   residual != nullptr ? residual + row * stride : nullptr,
                                   activation, {&expected[row * stride], 1, columns});
        }
        gemm.Multiply(rows, packed.data(), 0,
                      random.epilogue.ForTile({actual.data(), count, columns, stride},
                                              row_scales.data(), residual, activation));
        ASSERT_TRUE(SameBits(actual.data(), expected.data(), count * stride));
        if (!of_bytes) continue;

        Guarded<uint8_t> expected_bytes(count * stride, 7), bytes = expected_bytes;
        random.epilogue.ToInt8(sums, random.bounds, to,
                               {expected_bytes.data(), count, columns, stride});
        gemm.Multiply(
            rows, packed.data(), 0,
            random.epilogue.ForTile({bytes.data(), count, columns, stride}, random.bounds, to));
        ASSERT_EQ(bytes, expected_bytes);
      }
    }
  }
}

TEST_P(TileEpilogueTest, DepthwiseTilesHaveTheBitsOfEpilogue) {
  for (const GemmTile* tile : GemmTiles(isa(), Element::kInt8)) {
    for (int round = 0; round < 100; ++round) {
      Windows windows = {.y = RandomAxis(random_, 7),
                         .x = RandomAxis(random_, round % 10 == 0 ? 150 : 12)};
      // Some tiles have a kernel for 3x3 windows alone.
      while (round % 2 == 0 && windows.y.kernel != 3) windows.y = RandomAxis(random_, 7);
      while (round % 2 == 0 && windows.x.kernel != 3) windows.x = RandomAxis(random_, 12);
      const int64_t channels = kDepthwiseChannels * random_.Int(1, 11);
      const Guarded<uint8_t> input = RandomBytes(random_, windows.input_pixels() * channels);
      const DepthwiseWeights layout = {tile, channels, windows.y.kernel, windows.x.kernel};
      Guarded<uint32_t> weights(layout.size());
      for (int64_t c = 0; c < channels; ++c)
        layout.Pack(RandomBytes(random_, windows.taps()).data(), c, {true, 0}, weights.data());
      const Int8Depthwise problem = {layout, weights.data(), windows, input.data(),
                                     RandomZeroPoint(random_)};
      const RandomEpilogue random(random_, isa(), SumKind::kIntegers, channels);
      const ZeroPoint to = RandomZeroPoint(random_);

      const int64_t first = random_.Int(0, windows.y.output - 1), width = windows.x.output;
      Guarded<uint8_t> expected(windows.output_pixels() * channels, 7), actual = expected;
      Guarded<uint32_t> scratch(problem.ScratchSize());
      for (int64_t line = first; line < windows.y.output; ++line) {
        random.epilogue.ToInt8(problem.Run(line, line + 1, scratch.data()), random.bounds, to,
                               {&expected[line * width * channels], width, channels});
      }
      problem.Run(first, windows.y.output, scratch.data(),
                  random.epilogue.ForTile({&actual[first * width * channels], width, channels},
                                          random.bounds, to));
      ASSERT_EQ(actual, expected) << tile->name << ", round " << round;
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
