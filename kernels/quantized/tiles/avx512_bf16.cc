#include <immintrin.h>

#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bfloats : TileLoop<Bfloats, 16, 8, 2> {
  static constexpr Element kElement = Element::kBf16;
  using Sum = __m512;
  static Sum Add(Sum sum, Vector x, Vector w) {
    return _mm512_dpbf16_ps(sum, reinterpret_cast<__m512bh>(x), reinterpret_cast<__m512bh>(w));
  }
};

}  // namespace

const GemmTile kAvx512Bfloats = {"bf16 (avx512)", Encoding::kBf16, Bfloats::kPanel,
                                 Bfloats::Multiply};

}  // namespace ragtime::kernels
