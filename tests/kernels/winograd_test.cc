#include "kernels/winograd/winograd.h"

#include "tests/kernels/halves.h"
#include "tests/kernels/kernel_test.h"
#include "tests/kernels/random_windows.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(WinogradTest);

TEST_P(WinogradTest, MatchesReferenceWithTheSameBitsInAnyBlocks) {
  for (int i = 0; i < 21; ++i) {
    SCOPED_TRACE(i);
    const auto random_axis = [&] {
      WindowAxis axis = {.input = random_.Int(3, 10),
                         .kernel = 3,
                         .pad_begin = random_.Int(0, i % 5 == 0 ? 7 : 1),
                         .pad_end = random_.Int(0, 2)};
      axis.output = axis.input + axis.pad_begin + axis.pad_end - 2;
      return axis;
    };
    const Windows windows = {.y = random_axis(), .x = random_axis()};
    const int64_t images = random_.Int(1, 2),
                  channels = i % 7 == 0 ? random_.Int(129, 140)
                                        : random_.Int(Winograd::kLeastChannels, 35);
    const int64_t filters = random_.Int(Winograd::kLeastChannels, i % 4 == 0 ? 70 : 20);
    const int64_t size = images * windows.output_pixels() * filters,
                  tiles = images * WinogradTile::Count(windows);
    const Guarded<float> input = random_.Floats(images * windows.input_pixels() * channels);
    const auto format = static_cast<FloatFormat>(i % 3);
    Guarded<float> weights = random_.Floats(filters * channels * 9, channels > 35 ? 0.1F : 0.2F);
    RoundToFit(format, weights);
    const Guarded<float> bias = random_.Floats(filters);
    const Guarded<float> residual = random_.Floats(random_.Coin() ? size : 0),
                         slopes = random_.Floats(filters);
    const Activation activation = random_.Coin() ? GentleActivation(random_, slopes) : Activation();
    Winograd winograd = {isa(), channels, filters, format};
    Guarded<float> packed(winograd.PackedSize());
    winograd.Pack(weights.data(), bias.data(), packed.data());
    winograd.packed = packed.data();

    const auto run = [&](int64_t block) {
      Guarded<float> output(size, NAN), spare(winograd.patch_size() + winograd.sums_size(), NAN);
      Guarded<float> patches(block * winograd.patch_size()), sums(block * winograd.sums_size());
      for (int64_t first = 0; first < tiles; first += block) {
        const int64_t count = std::min(block, tiles - first);
        for (int64_t t = 0; t < count; ++t)
          winograd.Forward({windows, first + t}, input.data(), spare.data(),
                           &patches[t * winograd.patch_size()]);
        for (int64_t task = 0; task < winograd.tasks(); ++task)
          winograd.Multiply(task, patches.data(), count, sums.data());
        for (int64_t t = 0; t < count; ++t) {
          winograd.Back({windows, first + t}, &sums[t * winograd.sums_size()],
                        residual.empty() ? nullptr : residual.data(), activation, spare.data(),
                        output.data());
        }
      }
      return output;
    };
    const Guarded<float> output = run(tiles);
    ASSERT_TRUE(SameBits(run(random_.Int(1, 3)).data(), output.data(), size));
    Guarded<float> direct(size, NAN);
    for (int64_t t = 0; t < tiles; ++t)
      winograd.Direct({windows, t}, input.data(), residual.empty() ? nullptr : residual.data(),
                      activation, direct.data());

    for (int64_t at = 0; at < size; ++at) {
      const auto [image, pixel] = std::div(at / filters, windows.output_pixels());
      const int64_t filter = at % filters;
      double sum = bias[filter] + (residual.empty() ? 0 : residual[at]);
      for (int64_t tap = 0; tap < 9; ++tap) {
        const int64_t source = Source(windows, pixel, tap);
        const float* from =
            input.data() +
            (image * windows.input_pixels() + std::max<int64_t>(source, 0)) * channels;
        const float* taps = weights.data() + filter * channels * 9 + tap;
        for (int64_t c = 0; source >= 0 && c < channels; ++c) sum += double{from[c]} * taps[c * 9];
      }
      ASSERT_NEAR(output[at], Reference(activation, sum, filter), 150 * kEpsilon) << at;
      ASSERT_NEAR(direct[at], Reference(activation, sum, filter), 150 * kEpsilon) << at;
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
