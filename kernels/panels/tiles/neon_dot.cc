#include "kernels/panels/tiles/blocks.h"

namespace ragtime::kernels {
namespace {

struct Dot : FullDot {
  static constexpr int kShift = 128;

  static Integers Add(Integers sums, Words weights, Words values) {
    return vdotq_s32(sums, reinterpret_cast<int8x16_t>(weights),
                     reinterpret_cast<int8x16_t>(values));
  }
};

}  // namespace

const BlockTile kNeonDotBlocks = Blocks<Dot, 6>::Tile("int8 blocks (neon dot)");

}  // namespace ragtime::kernels
