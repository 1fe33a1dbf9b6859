#include <immintrin.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Shorts : TileLoop<Shorts, 16, 8, 2> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return sum + reinterpret_cast<Vector>(_mm512_madd_epi16(
                     reinterpret_cast<__m512i>(Broadcast(*x)), reinterpret_cast<__m512i>(w)));
  }
};

}  // namespace

const GemmTile kAvx512Shorts = {"int8 (avx512)", Encoding::kInt16, Shorts::kPanel,
                                Shorts::Multiply};

}  // namespace ragtime::kernels
