// Depthwise convolution, dense convolution by patches and a product, and MaxPool, on random
// geometry.

#include "kernels/f32/depthwise.h"
#include "kernels/f32/gemm.h"
#include "kernels/f32/max_pool.h"
#include "kernels/f32/patches.h"
#include "kernels/quantized/int8_depthwise.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/random_windows.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(ConvolutionTest);

TEST_P(ConvolutionTest, DepthwiseMatchesReferenceWithTheSameBitsInAnyBands) {
  for (int i = 0; i < 150; ++i) {
    SCOPED_TRACE(i);
    const Windows windows = {.y = RandomAxis(random_, 5), .x = RandomAxis(random_, 24)};
    const int64_t channels = random_.Int(1, i % 3 == 0 ? 80 : 35);
    const int64_t size = windows.output_pixels() * channels;
    const Guarded<float> input = random_.Floats(windows.input_pixels() * channels);
    const Guarded<float> weights = random_.Floats((1 + windows.taps()) * channels);
    const Guarded<float> residual = random_.Floats(random_.Coin() ? size : 0);
    const Guarded<float> slopes = random_.Floats(channels);
    Guarded<float> output(size, NAN);
    Depthwise problem = {isa(),
                         windows,
                         channels,
                         input.data(),
                         weights.data(),
                         residual.empty() ? nullptr : residual.data(),
                         random_.Coin() ? GentleActivation(random_, slopes) : Activation(),
                         output.data()};
    problem.Run(0, windows.y.output);

    for (int64_t pixel = 0; pixel < windows.output_pixels(); ++pixel) {
      std::vector<double> sums(weights.begin(), weights.begin() + channels);
      for (int64_t tap = 0; tap < windows.taps(); ++tap) {
        const int64_t source = Source(windows, pixel, tap);
        for (int64_t c = 0; source >= 0 && c < channels; ++c) {
          sums[c] += double{input[source * channels + c]} * weights[(1 + tap) * channels + c];
        }
      }
      for (int64_t c = 0, at = pixel * channels; c < channels; ++c, ++at) {
        const double expected =
            Reference(problem.activation, sums[c] + (residual.empty() ? 0 : residual[at]), c);
        ASSERT_NEAR(output[at], expected, 2 * kEpsilon * static_cast<double>(4 + windows.taps()))
            << at;
      }
    }

    Guarded<float> by_lines(size, NAN);
    problem.output = by_lines.data();
    for (int64_t line = 0; line < windows.y.output; ++line) problem.Run(line, line + 1);
    ASSERT_TRUE(SameBits(by_lines.data(), output.data(), size));
  }
}

TEST_P(ConvolutionTest, Int8DepthwiseIsExact) {
  const std::vector<const GemmTile*> tiles = GemmTiles(isa(), Element::kInt8);
  for (size_t i = 0; i < 150 * tiles.size(); ++i) {
    const GemmTile& tile = *tiles[i % tiles.size()];
    SCOPED_TRACE(testing::Message() << tile.name << ", round " << i);
    // The first round of each tile has the largest sums.
    const bool extreme = i < tiles.size();
    constexpr int64_t kMostTaps = DepthwiseWeights::kMostTaps;
    Windows windows = {.y = RandomAxis(random_, 7),
                       .x = RandomAxis(random_, i % 7 == 0 ? 150 : 12)};
    if (extreme) windows = {.x = {.input = kMostTaps, .kernel = kMostTaps}};
    const int64_t channels = random_.Int(1, 40);
    const auto zero = static_cast<int>(extreme ? 0 : random_.Int(0, 127));
    const ZeroPoint zero_point = {!extreme && random_.Coin(), zero};
    const ZeroPoint weight_zero_point = {true, tile.encoding == Encoding::kInt16 ? 127 - zero : 0};
    Guarded<uint8_t> input(windows.input_pixels() * channels), weights(channels * windows.taps());
    for (uint8_t& byte : input) byte = extreme ? 255 : random_.Int(0, 255);
    for (uint8_t& byte : weights) byte = extreme ? 0x80 : random_.Int(0, 255);
    const DepthwiseWeights layout = {&tile, channels, windows.y.kernel, windows.x.kernel};
    Guarded<uint32_t> packed(layout.size());
    for (int64_t c = 0; c < channels; ++c)
      layout.Pack(&weights[c * windows.taps()], c, weight_zero_point, packed.data());
    const Int8Depthwise problem = {layout, packed.data(), windows, input.data(), zero_point};
    Guarded<uint32_t> scratch(problem.ScratchSize(), ~0U);

    for (int64_t line = 0, end = 0; line < windows.y.output; line = end) {
      end = std::min(line + random_.Int(1, problem.BandLines()), windows.y.output);
      const Matrix<const int32_t> sums = problem.Run(line, end, scratch.data());
      ASSERT_EQ(sums.rows, (end - line) * windows.x.output);
      for (int64_t at = 0; at < sums.rows * channels; ++at) {
        const auto [pixel, c] = std::div(at, channels);
        int expected = 0;
        for (int64_t tap = 0; tap < windows.taps(); ++tap) {
          const int64_t source = Source(windows, line * windows.x.output + pixel, tap);
          if (source < 0) continue;
          expected += (zero_point.ToInt(input[source * channels + c]) - zero_point.value) *
                      (weight_zero_point.ToInt(weights[c * windows.taps() + tap]) -
                       weight_zero_point.value);
        }
        ASSERT_EQ(sums(pixel, c), expected);
      }
    }
  }
}

TEST_P(ConvolutionTest, MaxPoolHasTheBitsOfItsReference) {
  for (int i = 0; i < 100; ++i) {
    SCOPED_TRACE(i);
    const Windows windows = {.y = RandomAxis(random_, 5), .x = RandomAxis(random_, 12)};
    const int64_t channels = random_.Int(16, 70), pixels = 2 * windows.output_pixels();
    Guarded<float> input = random_.Floats(2 * windows.input_pixels() * channels);
    for (float& x : input) {
      if (i % 2 == 0) x = std::copysign(0.0F, x);
      if (random_.Int(0, 50) == 0) x = NAN;
    }
    Guarded<float> expected(pixels * channels, -kInfinity), output(expected.size());
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const auto [image, place] = std::div(pixel, windows.output_pixels());
      for (int64_t tap = 0; tap < windows.taps(); ++tap) {
        const int64_t source = Source(windows, place, tap);
        for (int64_t c = 0; source >= 0 && c < channels; ++c) {
          const float x = input[(image * windows.input_pixels() + source) * channels + c];
          float& best = expected[pixel * channels + c];
          if (std::isnan(x) || x > best) best = x;
        }
      }
    }
    ASSERT_TRUE(MaxPool::Fits(isa(), windows, channels));
    const MaxPool pool = {isa(), windows, channels, input.data(), output.data()};
    const int64_t split = random_.Int(0, pixels);
    pool.Run(split, pixels);
    pool.Run(0, split);
    ASSERT_TRUE(SameBits(output.data(), expected.data(), std::ssize(output)));
  }
}

TEST_P(ConvolutionTest, OneGroupOfADenseConvolutionMatchesReference) {
  for (int i = 0; i < 100; ++i) {
    SCOPED_TRACE(i);
    const Windows windows = {i % 4 == 0 ? RandomAxis(random_, 3) : WindowAxis(),
                             i % 2 == 0 ? RandomAxis(random_, 5) : WindowAxis(),
                             RandomAxis(random_, 9)};
    const int64_t channels = random_.Int(1, 9), filters = random_.Int(1, 20),
                  gap = random_.Int(0, 1) * 3;
    const int64_t depth = windows.taps() * channels;
    const int64_t first = random_.Int(0, 2 * windows.output_pixels() - 1);
    const int64_t rows = random_.Int(1, std::min<int64_t>(2 * windows.output_pixels() - first, 20));
    const Guarded<float> input = random_.Floats(2 * windows.input_pixels() * (channels + gap));
    const Guarded<float> weights = random_.Floats(depth * filters);
    const Matrix<const float> images = {input.data(), 0, channels, channels + gap};

    Guarded<float> patches(rows * (depth + gap), NAN), packed(PackedSize(isa(), depth, filters));
    const Guarded<float> padding(channels);
    constexpr int64_t kBytes = sizeof(float);
    GatherPatches(windows,
                  {reinterpret_cast<const std::byte*>(input.data()), 0, channels * kBytes,
                   images.row_stride * kBytes},
                  reinterpret_cast<const std::byte*>(padding.data()), first,
                  {reinterpret_cast<std::byte*>(patches.data()), rows, depth * kBytes,
                   (depth + gap) * kBytes});
    Guarded<float> output(rows * (filters + gap), -7);
    const Gemm product = {
        .input = patches.data(),
        .rows = rows,
        .weights = Pack(isa(), {weights.data(), depth, filters}, nullptr, packed.data()),
        .output = output.data(),
        .input_gap = gap,
        .output_gap = gap};
    product.Run(0, product.tiles());

    for (int64_t row = 0; row < rows; ++row) {
      const auto [image, pixel] = std::div(first + row, windows.output_pixels());
      std::vector<double> sums(filters);
      sums.resize(filters + gap, -7);
      for (int64_t k = 0; k < depth; ++k) {
        const int64_t source = Source(windows, pixel, k / channels);
        for (int64_t j = 0; source >= 0 && j < filters; ++j) {
          sums[j] += double{images(image * windows.input_pixels() + source, k % channels)} *
                     weights[k * filters + j];
        }
      }
      for (int64_t j = 0; j < filters + gap; ++j) {
        ASSERT_NEAR(output[row * (filters + gap) + j], sums[j],
                    kEpsilon * static_cast<double>(depth));
      }
    }
  }
}

TEST(AddPatchesTest, HasTheBitsOfAddingOneTapAtATime) {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    SCOPED_TRACE(i);
    const Windows windows = {i % 4 == 0 ? RandomAxis(random, 3) : WindowAxis(),
                             i % 2 == 0 ? RandomAxis(random, 5) : WindowAxis(),
                             RandomAxis(random, 12)};
    const int64_t channels = random.Int(1, 9), stride = channels + random.Int(0, 1) * 3;
    const int64_t rows = windows.output_pixels(), depth = windows.taps() * channels;
    const Guarded<float> patches = random.Floats(rows * depth);
    Guarded<float> image(windows.input_pixels() * stride, 1), expected(image.size(), 1);
    for (int64_t at = 0; at < rows * depth; ++at) {
      const int64_t pixel = Source(windows, at / depth, at % depth / channels);
      if (pixel >= 0) expected[pixel * stride + at % channels] += patches[at];
    }
    for (int64_t row = 0, count = 0; row < rows; row += count) {
      count = random.Int(1, rows - row);
      AddPatches(windows, {&patches[row * depth], count, depth}, row,
                 {image.data(), 0, channels, stride});
    }
    ASSERT_TRUE(SameBits(image.data(), expected.data(), std::ssize(image)));
  }
}

}  // namespace
}  // namespace ragtime::kernels
