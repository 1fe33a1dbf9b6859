#include <arm_neon.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bytes : TileLoop<Bytes, 4, 4, 4> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return reinterpret_cast<Sum>(vdotq_s32(reinterpret_cast<int32x4_t>(sum),
                                           reinterpret_cast<int8x16_t>(Broadcast(*x)),
                                           reinterpret_cast<int8x16_t>(w)));
  }
};

}  // namespace

const GemmTile kNeonDot = {"int8 (neon dot)", Encoding::kInt8, Bytes::kPanel, Bytes::Multiply};

}  // namespace ragtime::kernels
