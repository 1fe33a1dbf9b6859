#include <immintrin.h>

#include "kernels/quantized/tiles/depthwise_3x3.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bytes : TileLoop<Bytes, 16, 8, 2> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    return reinterpret_cast<Sum>(AddWords(reinterpret_cast<__m512i>(sum),
                                          reinterpret_cast<__m512i>(x),
                                          reinterpret_cast<__m512i>(w)));
  }
  static __m512i AddWords(__m512i sums, __m512i x, __m512i w) {
    return _mm512_dpbusd_epi32(sums, x, w);
  }
  static __m256i AddWords(__m256i sums, __m256i x, __m256i w) {
    return _mm256_dpbusd_epi32(sums, x, w);
  }
};

}  // namespace

const GemmTile kAvx512Vnni = {.name = "int8 (avx512-vnni)",
                              .encoding = Encoding::kUint8,
                              .panel = Bytes::kPanel,
                              .multiply = Bytes::Multiply,
                              .depthwise = Depthwise3x3<Bytes, 4, 64>::Run};

}  // namespace ragtime::kernels
