#include <immintrin.h>

#include "kernels/quantized/tiles/depthwise_3x3.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Shorts : TileLoop<Shorts, 16, 8, 2> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    return sum + reinterpret_cast<Vector>(
                     _mm512_madd_epi16(reinterpret_cast<__m512i>(x), reinterpret_cast<__m512i>(w)));
  }
  static __m256i AddWords(__m256i sums, __m256i x, __m256i w) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(x, w));
  }
};

}  // namespace

const GemmTile kAvx512Shorts = {.name = "int8 (avx512)",
                                .encoding = Encoding::kInt16,
                                .panel = Shorts::kPanel,
                                .multiply = Shorts::Multiply,
                                .depthwise = Depthwise3x3<Shorts, 2>::Run};

}  // namespace ragtime::kernels
