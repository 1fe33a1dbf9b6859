#include <arm_neon.h>

#include "kernels/quantized/tiles/depthwise.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

// USMMLA multiplies 8 bytes from each of two rows by 8 bytes from each of two columns. Its four
// sums are those of the first row, and then those of the second. The sums that loop.h takes for an
// even row hold the first two columns of each vector, and those of the odd row after it hold the
// others.
struct Matrices : TileLoop<Matrices, 4, 6, 4> {
  static constexpr int kRun = 2;
  static constexpr int kRowsOfSum = 2;

  template <int kHeight, int kWidth>
  [[gnu::always_inline]] static void Step(auto* sums, const uint32_t* words, int64_t stride,
                                          const Vector* lines) {
    const auto run_of = [&](int row) {
      return vld1_u8(reinterpret_cast<const uint8_t*>(words + (row < kHeight ? row : 0) * stride));
    };
#pragma GCC unroll 8
    for (int pair = 0; pair < 2 * kWidth; ++pair) {
#pragma GCC unroll 3
      for (int row = 0; row < kHeight; row += 2) {
        auto& sum = sums[(row + pair % 2) * kWidth + pair / 2];
        sum = reinterpret_cast<Sum>(vusmmlaq_s32(reinterpret_cast<int32x4_t>(sum),
                                                 vcombine_u8(run_of(row), run_of(row + 1)),
                                                 reinterpret_cast<int8x16_t>(lines[pair])));
      }
    }
  }

  template <int kWidth>
  static Vector Total(const auto* sums, int row, int v) {
    const auto left = reinterpret_cast<uint64x2_t>(sums[(row & ~1) * kWidth + v]);
    const auto right = reinterpret_cast<uint64x2_t>(sums[(row | 1) * kWidth + v]);
    return reinterpret_cast<Vector>(row % 2 == 0 ? vzip1q_u64(left, right)
                                                 : vzip2q_u64(left, right));
  }
};

// In a depthwise convolution no two channels share an input, so it takes the dot product instead.
struct Bytes : TileLoop<Bytes, 4, 4, 4> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    return reinterpret_cast<Sum>(vusdotq_s32(reinterpret_cast<int32x4_t>(sum),
                                             reinterpret_cast<uint8x16_t>(x),
                                             reinterpret_cast<int8x16_t>(w)));
  }
};

}  // namespace

const GemmTile kNeonI8mm = {.name = "int8 (neon i8mm)",
                            .encoding = Encoding::kUint8,
                            .panel = Matrices::kPanel,
                            .multiply = Matrices::Multiply,
                            .layout = PanelLayout::kPairsOfWords,
                            .depthwise = DepthwiseLoop<Bytes, 4>::Run};

}  // namespace ragtime::kernels
