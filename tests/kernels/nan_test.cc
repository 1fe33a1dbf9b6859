// A clip must let a NaN through, as ONNX's Relu does. A compiler may assume that there is none, and
// swap the operands of a maximum, so every kernel that clips in registers is tested for it.

#include <cmath>

#include "kernels/f32/depthwise.h"
#include "kernels/f32/gemm.h"
#include "kernels/quantized/epilogue.h"
#include "kernels/winograd/winograd.h"
#include "kernels/winograd/winograd_1d.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {
namespace {

ON_EACH_ISA(NanTest);

constexpr Activation kRelu6 = {.alpha = 0, .beta = 6};

// Calls `run` with a bias of NaN and no residual, and then with a residual of NaN.
void ExpectAllNans(int64_t rows, int64_t columns, const auto& run) {
  for (const bool adds : {false, true}) {
    const Guarded<float> bias(columns, adds ? 0 : NAN), residual(rows * columns, NAN);
    Guarded<float> output(rows * columns);
    run(bias.data(), adds ? residual.data() : nullptr, output.data());
    EXPECT_TRUE(std::ranges::all_of(output, [](float y) { return std::isnan(y); }))
        << rows << " rows, " << columns << " columns, residual " << adds;
  }
}

WindowAxis Unpadded(int64_t outputs, int64_t taps, int64_t stride = 1) {
  return {
      .input = (outputs - 1) * stride + taps, .output = outputs, .kernel = taps, .stride = stride};
}

TEST_P(NanTest, Gemm) {
  for (int64_t rows = 1; rows <= kTileRows; ++rows) {
    for (const int64_t columns : {3, 8, 16, 32, 48, 64, 130}) {
      ExpectAllNans(rows, columns, [&](const float* bias, const float* residual, float* output) {
        const Guarded<float> input(rows), weights(columns);
        Guarded<float> storage(PackedSize(isa(), 1, columns));
        const PackedWeights packed =
            Pack(isa(), {weights.data(), 1, columns}, bias, storage.data());
        const Gemm gemm = {input.data(), rows, packed, residual, kRelu6, output};
        gemm.Run(0, gemm.tiles());
      });
    }
  }
}

TEST_P(NanTest, Depthwise) {
  for (const auto& [taps, stride] : {std::pair{1, 1}, {3, 1}, {3, 2}, {5, 1}, {5, 2}}) {
    for (const auto& [pixels, channels] : {std::pair{1, 3}, {2, 16}, {4, 16}, {11, 70}}) {
      const Windows windows = {.y = Unpadded(1, taps), .x = Unpadded(pixels, taps, stride)};
      const int64_t columns = channels;
      ExpectAllNans(pixels, columns, [&](const float* bias, const float* residual, float* output) {
        const Guarded<float> input(windows.input_pixels() * columns);
        Guarded<float> weights((1 + windows.taps()) * columns);
        std::copy_n(bias, columns, weights.data());
        Depthwise{isa(), windows, columns, input.data(), weights.data(), residual, kRelu6, output}
            .Run(0, 1);
      });
    }
  }
}

TEST_P(NanTest, Winograd) {
  const Windows windows = {.y = Unpadded(kWinogradTile, 3), .x = Unpadded(kWinogradTile, 3)};
  Winograd winograd = {isa(), 16, 20};
  ExpectAllNans(16, 20, [&](const float* bias, const float* residual, float* output) {
    const Guarded<float> weights(winograd.filters * winograd.channels * 9),
        sums(winograd.sums_size());
    Guarded<float> packed(winograd.PackedSize()), spare(winograd.sums_size());
    winograd.Pack(weights.data(), bias, packed.data());
    winograd.packed = packed.data();
    winograd.Back({windows, 0}, sums.data(), residual, kRelu6, spare.data(), output);
  });
}

TEST_P(NanTest, Winograd1d) {
  const WindowAxis x = Unpadded(9, 3);
  Winograd1d winograd = {isa(), 16, 20, 3};
  ExpectAllNans(9, 20, [&](const float* bias, const float* residual, float* output) {
    const Guarded<float> weights(winograd.filters * winograd.channels * 3),
        input(x.input * winograd.channels);
    Guarded<float> packed(winograd.PackedSize()), scratch(winograd.ScratchSize(x));
    winograd.Pack(weights.data(), bias, packed.data());
    winograd.packed = packed.data();
    EXPECT_TRUE(winograd.Run({x, input.data(), residual, kRelu6, output}, 0, scratch.data()));
  });
}

TEST_P(NanTest, EpilogueOfQuantizedGemms) {
  for (const SumKind kind : {SumKind::kIntegers, SumKind::kFloats}) {
    for (const int64_t columns : {3, 8, 16, 40}) {
      ExpectAllNans(1, columns, [&](const float* bias, const float* residual, float* output) {
        const Guarded<int32_t> zeros(columns);
        const Guarded<float> scales(columns);
        Epilogue{isa(), kind, zeros.data(), scales.data(), bias}.ToFloats(
            {zeros.data(), 1, columns}, 1, residual, kRelu6, {output, 1, columns});
      });
    }
  }
}

}  // namespace
}  // namespace ragtime::kernels
