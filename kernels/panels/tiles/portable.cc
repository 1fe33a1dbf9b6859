// The tiles for SSE2, and for NEON without its dot product.

#include "kernels/panels/tiles/blocks.h"
#include "kernels/panels/tiles/floats.h"

namespace ragtime::kernels {
namespace {

struct Dot : NarrowDot {
  typedef int16_t Shorts __attribute__((vector_size(4 * kLanes)));  // NOLINT(modernize-use-using)

  static Integers Add(Integers sums, Words weights, Words values) {
    const auto w = reinterpret_cast<Shorts>(weights), x = reinterpret_cast<Shorts>(values);
    const Shorts even = (w & 0xFF) * (reinterpret_cast<Shorts>(values << 8) >> 8);
    return reinterpret_cast<Integers>(reinterpret_cast<Shorts>(sums) + even + (w >> 8) * (x >> 8));
  }

  static Integers Widen(Integers sums, int16_t factor) {
    return ((sums << 16 >> 16) + (sums >> 16)) * factor;
  }
};

}  // namespace

#if defined(__aarch64__)
const FloatTile kPortableFloats = Float<5, 2, 2>::kTile;
#else
const FloatTile kPortableFloats = Float<4, 1, 1>::kTile;
#endif
const BlockTile kPortableBlocks = Blocks<Dot, 2>::Tile("int8 blocks");

}  // namespace ragtime::kernels
