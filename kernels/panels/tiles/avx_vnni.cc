#include "kernels/panels/tiles/blocks.h"

namespace ragtime::kernels {
namespace {

struct Dot : FullDot {
  static Integers Add(Integers sums, Words weights, Words values) {
    return reinterpret_cast<Integers>(_mm256_dpbusd_avx_epi32(reinterpret_cast<__m256i>(sums),
                                                              reinterpret_cast<__m256i>(weights),
                                                              reinterpret_cast<__m256i>(values)));
  }
};

}  // namespace

const BlockTile kAvxVnniBlocks = Blocks<Dot, 4>::Tile("int8 blocks (avx-vnni)");

}  // namespace ragtime::kernels
