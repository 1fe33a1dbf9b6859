#include <emmintrin.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Shorts : TileLoop<Shorts, 4, 4, 2> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return sum + reinterpret_cast<Vector>(_mm_madd_epi16(reinterpret_cast<__m128i>(Broadcast(*x)),
                                                         reinterpret_cast<__m128i>(w)));
  }
};

}  // namespace

const GemmTile kSse2Shorts = {"int8 (sse2)", Encoding::kInt16, Shorts::kPanel, Shorts::Multiply};

}  // namespace ragtime::kernels
