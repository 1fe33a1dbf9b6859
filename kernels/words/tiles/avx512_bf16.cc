#include <immintrin.h>

#include "kernels/words/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bfloats : TileLoop<Bfloats, 16, 6, 4> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return reinterpret_cast<Sum>(_mm512_dpbf16_ps(reinterpret_cast<__m512>(sum),
                                                  reinterpret_cast<__m512bh>(Broadcast(*x)),
                                                  reinterpret_cast<__m512bh>(w)));
  }
};

}  // namespace

const WordTile kAvx512Bfloats = {"bf16 (avx512)", Encoding::kBfloats, Bfloats::kPanel,
                                 Bfloats::Multiply};

}  // namespace ragtime::kernels
