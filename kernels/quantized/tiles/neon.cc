#include <arm_neon.h>

#include "kernels/quantized/tiles/depthwise.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

// The two halves of a word have sums of their own until the end.
struct Shorts : TileLoop<Shorts, 4, 5, 2> {
  struct Sum {
    int32x4_t low, high;
  };
  static Sum Add(Sum sum, Vector x, Vector w) {
    const auto row = reinterpret_cast<int16x8_t>(x), columns = reinterpret_cast<int16x8_t>(w);
    return {vmlal_s16(sum.low, vget_low_s16(row), vget_low_s16(columns)),
            vmlal_high_s16(sum.high, row, columns)};
  }
  template <int kWidth>
  static Vector Total(const Sum* sums, int row, int v) {
    const Sum& sum = sums[row * kWidth + v];
    return reinterpret_cast<Vector>(vpaddq_s32(sum.low, sum.high));
  }
};

}  // namespace

const GemmTile kNeonShorts = {.name = "int8 (neon)",
                              .encoding = Encoding::kInt16,
                              .panel = Shorts::kPanel,
                              .multiply = Shorts::Multiply,
                              .column_step = Shorts::kColumnStep,
                              .depthwise = DepthwiseLoop<Shorts, 2>::Run};

}  // namespace ragtime::kernels
