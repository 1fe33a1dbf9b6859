#include "kernels/panels/tiles/blocks.h"

namespace ragtime::kernels {
namespace {

struct Dot : FullDot {
  static Integers Add(Integers sums, Words weights, Words values) {
    return reinterpret_cast<Integers>(_mm512_dpbusd_epi32(reinterpret_cast<__m512i>(sums),
                                                          reinterpret_cast<__m512i>(weights),
                                                          reinterpret_cast<__m512i>(values)));
  }
};

}  // namespace

const BlockTile kAvx512VnniBlocks = Blocks<Dot, 6>::Tile("int8 blocks (avx512-vnni)");

}  // namespace ragtime::kernels
