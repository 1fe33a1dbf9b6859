#include <arm_neon.h>

#include "kernels/quantized/tiles/depthwise.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bytes : TileLoop<Bytes, 4, 4, 4> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    return reinterpret_cast<Sum>(vdotq_s32(reinterpret_cast<int32x4_t>(sum),
                                           reinterpret_cast<int8x16_t>(x),
                                           reinterpret_cast<int8x16_t>(w)));
  }
};

}  // namespace

const GemmTile kNeonDot = {.name = "int8 (neon dot)",
                           .encoding = Encoding::kInt8,
                           .panel = Bytes::kPanel,
                           .multiply = Bytes::Multiply,
                           .depthwise = DepthwiseLoop<Bytes, 4>::Run};

}  // namespace ragtime::kernels
