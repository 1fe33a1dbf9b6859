#include <arm_neon.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bfloats : TileLoop<Bfloats, 4, 4, 4> {
  static constexpr Element kElement = Element::kBfloats;
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return reinterpret_cast<Sum>(vbfdotq_f32(reinterpret_cast<float32x4_t>(sum),
                                             reinterpret_cast<bfloat16x8_t>(Broadcast(*x)),
                                             reinterpret_cast<bfloat16x8_t>(w)));
  }
};

}  // namespace

const WordTile kNeonBfloats = {"bf16 (neon)", Encoding::kBfloats, Bfloats::kPanel,
                               Bfloats::Multiply};

}  // namespace ragtime::kernels
