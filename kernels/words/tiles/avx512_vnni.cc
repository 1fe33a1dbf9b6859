#include <immintrin.h>

#include "kernels/words/tiles/loop.h"

namespace ragtime::kernels {
namespace {

struct Bytes : TileLoop<Bytes, 16, 8, 2> {
  static Sum Add(Sum sum, const uint32_t* x, Vector w) {
    return reinterpret_cast<Sum>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sum),
                                                     reinterpret_cast<__m512i>(Broadcast(*x)),
                                                     reinterpret_cast<__m512i>(w)));
  }
};

}  // namespace

const WordTile kAvx512Vnni = {"int8 (avx512-vnni)", Encoding::kUnsignedBytes, Bytes::kPanel,
                              Bytes::Multiply};

}  // namespace ragtime::kernels
