#include <immintrin.h>

#include "kernels/quantized/tiles/loop.h"
#include "kernels/quantized/tiles/vnni_depthwise.h"

namespace ragtime::kernels {
namespace {

struct Bytes : TileLoop<Bytes, 16, 8, 2> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return reinterpret_cast<Sum>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sum),
                                                     reinterpret_cast<__m512i>(Broadcast(*x)),
                                                     reinterpret_cast<__m512i>(w)));
  }
  static __m256i Add256(__m256i sums, __m256i x, __m256i w) {
    return _mm256_dpbusd_epi32(sums, x, w);
  }
};

}  // namespace

const GemmTile kAvx512Vnni = {"int8 (avx512-vnni)", Encoding::kUint8, Bytes::kPanel,
                              Bytes::Multiply, VnniDepthwise<Bytes>::Run};

}  // namespace ragtime::kernels
