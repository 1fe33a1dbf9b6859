#include <immintrin.h>

#include "kernels/words/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Signs : TileLoop<Signs, 16, 4, 4> {
  static constexpr Element kElement = Element::kSigns;
  static constexpr int kPlanes = 2;
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    constexpr int kSelect = 0xca;  // a ? b : c
    const __m512i opposite = _mm512_ternarylogic_epi32(
        reinterpret_cast<__m512i>(w), reinterpret_cast<__m512i>(Broadcast(x[1])),
        reinterpret_cast<__m512i>(Broadcast(x[0])), kSelect);
    return sum + reinterpret_cast<Vector>(_mm512_popcnt_epi32(opposite));
  }
  static Vector Total(Vector opposite) { return -(opposite + opposite); }
};

}  // namespace

const WordTile kAvx512Signs = {"binary (avx512-vpopcntdq)", Encoding::kSignWords, Signs::kPanel,
                               Signs::Multiply};

}  // namespace ragtime::kernels
