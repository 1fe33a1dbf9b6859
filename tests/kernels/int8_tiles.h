// Gives the tests every int8 tile, and layouts with room for any weights.

#ifndef RAGTIME_TESTS_KERNELS_INT8_TILES_H_
#define RAGTIME_TESTS_KERNELS_INT8_TILES_H_

#include <vector>

#include "kernels/quantized/int8_gemm.h"
#include "kernels/quantized/spills.h"

namespace ragtime::kernels {

// Includes the tiles for small weights.
inline std::vector<const GemmTile*> AllTiles(Isa isa, Element element) {
  std::vector<const GemmTile*> tiles;
  for (const GemmTile* tile : GemmTiles(isa, element)) {
    tiles.push_back(tile);
    if (tile->for_small_weights != nullptr) tiles.push_back(tile->for_small_weights);
  }
  return tiles;
}

inline PackedGemm LayoutFor(const GemmTile& tile, const FilterBank<uint8_t>& weights,
                            int64_t columns, bool is_signed, bool symmetric) {
  const int64_t depth = weights.taps * weights.channels;
  SpillCounter counter(depth, columns, is_signed);
  counter.Add(weights, 0, columns);
  return PackedInt8Gemm(tile, depth, columns, symmetric, counter.longest());
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_TESTS_KERNELS_INT8_TILES_H_
