#include "kernels/panels/tiles/blocks.h"
#include "kernels/panels/tiles/floats.h"

namespace ragtime::kernels {
namespace {

struct Dot : NarrowDot {
  // The addition is assembly, because the compiler would add the products to each other first, and
  // run out of registers.
  static Integers Add(Integers sums, Words weights, Words values) {
    const __m256i products =
        _mm256_maddubs_epi16(reinterpret_cast<__m256i>(weights), reinterpret_cast<__m256i>(values));
    asm("vpaddw %1, %0, %0" : "+x"(sums) : "x"(products));
    return sums;
  }

  static Integers Widen(Integers sums, int16_t factor) {
    return reinterpret_cast<Integers>(
        _mm256_madd_epi16(reinterpret_cast<__m256i>(sums), _mm256_set1_epi16(factor)));
  }
};

}  // namespace

const FloatTile kAvx2Floats = Float<6, 1, 2>::kTile;
const BlockTile kAvx2Blocks = Blocks<Dot, 4>::Tile("int8 blocks (avx2)");

}  // namespace ragtime::kernels
