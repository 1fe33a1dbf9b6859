#include <arm_neon.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bfloats : TileLoop<Bfloats, 4, 4, 4> {
  static constexpr Element kElement = Element::kBf16;
  static Sum Add(Sum sum, Vector x, Vector w) {
    return reinterpret_cast<Sum>(vbfdotq_f32(reinterpret_cast<float32x4_t>(sum),
                                             reinterpret_cast<bfloat16x8_t>(x),
                                             reinterpret_cast<bfloat16x8_t>(w)));
  }
};

}  // namespace

const GemmTile kNeonBfloats = {"bf16 (neon)", Encoding::kBf16, Bfloats::kPanel, Bfloats::Multiply};

}  // namespace ragtime::kernels
