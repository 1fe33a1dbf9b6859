#include <immintrin.h>

#include "kernels/words/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bfloats : TileLoop<Bfloats, 16, 6, 4> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return Sum(_mm512_dpbf16_ps(__m512(sum), __m512bh(Broadcast(*x)), __m512bh(w)));
  }
};

}  // namespace

const WordTile kAvx512Bfloats = {"bf16 (avx512)", Encoding::kBfloats, Bfloats::kPanel,
                                 Bfloats::Multiply};

}  // namespace ragtime::kernels
