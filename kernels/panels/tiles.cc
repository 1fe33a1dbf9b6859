#include "kernels/panels/tiles.h"

#include "kernels/quantized/tile.h"

namespace ragtime::kernels {
namespace {

// The int8 GEMM has a tile that multiplies plain bytes only if the CPU has such a dot product.
bool HasDotProduct(Isa isa) { return GemmTiles(isa, Element::kInt8).size() > 1; }

}  // namespace

#if defined(__aarch64__)

const FloatTile& FloatTileFor(Isa /*isa*/) { return kPortableFloats; }

std::vector<const BlockTile*> BlockTiles(Isa isa) {
  if (HasDotProduct(isa)) return {&kPortableBlocks, &kNeonDotBlocks};
  return {&kPortableBlocks};
}

#else

const FloatTile& FloatTileFor(Isa isa) {
  if (isa == Isa::kAvx512) return kAvx512Floats;
  return isa == Isa::kAvx2 ? kAvx2Floats : kPortableFloats;
}

std::vector<const BlockTile*> BlockTiles(Isa isa) {
  if (isa == Isa::kBaseline) return {&kPortableBlocks};
  std::vector<const BlockTile*> tiles = {isa == Isa::kAvx2 ? &kAvx2Blocks : &kAvx512Blocks};
  if (HasDotProduct(isa)) tiles.push_back(isa == Isa::kAvx2 ? &kAvxVnniBlocks : &kAvx512VnniBlocks);
  return tiles;
}

#endif

}  // namespace ragtime::kernels
