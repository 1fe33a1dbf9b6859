#include "kernels/panels/tiles/blocks.h"
#include "kernels/panels/tiles/floats.h"

namespace ragtime::kernels {
namespace {

struct Dot : NarrowDot {
  // The addition is assembly for the reason that avx2.cc gives.
  static Integers Add(Integers sums, Words weights, Words values) {
    const __m512i products =
        _mm512_maddubs_epi16(reinterpret_cast<__m512i>(weights), reinterpret_cast<__m512i>(values));
    asm("vpaddw %1, %0, %0" : "+v"(sums) : "v"(products));
    return sums;
  }

  static Integers Widen(Integers sums, int16_t factor) {
    return reinterpret_cast<Integers>(
        _mm512_madd_epi16(reinterpret_cast<__m512i>(sums), _mm512_set1_epi16(factor)));
  }
};

}  // namespace

const FloatTile kAvx512Floats = Float<8, 1, 1>::kTile;
const BlockTile kAvx512Blocks = Blocks<Dot, 4>::Tile("int8 blocks (avx512)");

}  // namespace ragtime::kernels
