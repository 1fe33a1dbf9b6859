#include <immintrin.h>

#include "kernels/quantized/tiles/depthwise_3x3.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bytes : TileLoop<Bytes, 8, 6, 2> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    return reinterpret_cast<Sum>(_mm256_dpbusd_avx_epi32(reinterpret_cast<__m256i>(sum),
                                                         reinterpret_cast<__m256i>(x),
                                                         reinterpret_cast<__m256i>(w)));
  }
  static __m256i AddWords(__m256i sums, __m256i x, __m256i w) {
    return _mm256_dpbusd_avx_epi32(sums, x, w);
  }
};

}  // namespace

const GemmTile kAvxVnni = {.name = "int8 (avx-vnni)",
                           .encoding = Encoding::kUint8,
                           .panel = Bytes::kPanel,
                           .multiply = Bytes::Multiply,
                           .column_step = Bytes::kColumnStep,
                           .depthwise = Depthwise3x3<Bytes, 4>::Run};

}  // namespace ragtime::kernels
