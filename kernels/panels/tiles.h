// The tiles, or micro-kernels, that multiply rows by panels of kPanelColumns columns.
//
// A decoder reads all its weights and its whole cache for every token, so their bytes decide its
// speed. These tiles widen narrow numbers in registers, and read a panel as one stream. A panel has
// the same layout on every instruction set.
//
// Each output has one sum, which is filled in order of k. So a row has the same bits however many
// rows there are, and wherever it lies among them.

#ifndef RAGTIME_KERNELS_PANELS_TILES_H_
#define RAGTIME_KERNELS_PANELS_TILES_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/isa.h"

namespace ragtime::kernels {

inline constexpr int kPanelColumns = 32;

// A panel of floats has a line of kPanelColumns values for each k. In a line of BF16, columns j and
// j + 16 share a 32-bit word, with j in the low half, so that a shift or a mask widens them.
enum class FloatFormat { kFp32, kBf16, kFp16 };

// A panel of quantised weights has one block of k after another. A block has, in this order:
//   its scales       a line of FP32 or of BF16;
//   its zero points  a line of UINT16 that is laid out as BF16 is, if it has any;
//   its weights      a 32-bit word for each column, for each group of k in turn.
// A word has four unsigned weights of 8 bits. With 4 bits, the low halves of its bytes have four
// weights, and the high halves have the next four.
struct BlockFormat {
  int bits;      // 4 or 8.
  int64_t size;  // A multiple of 8.
  bool has_bf16_scales;
  bool has_zero_points;  // If not, each is 2^(bits - 1).
  // If this is set, a weight of 4 bits is a place in these 16 values. No BlockTile reads those.
  const float* codebook = nullptr;
};

// The blocks of int8 activations must be a multiple of this size.
inline constexpr int kBlockStep = 32;

// A row of int8 activations has this after the values of each block.
struct BlockEnd {
  float scale;
  int32_t offset;  // The sum of the values, times a factor that depends on the tile.
};

// Computes output = start + rows * panel + residual, for all the columns of one panel.
struct PanelProduct {
  const std::byte* rows;  // They are floats, or else blocks of int8.
  int64_t row_bytes;
  int64_t row_count;
  const std::byte* panel;
  int64_t depth;
  const float* start;
  int64_t start_stride;   // It is 0 for a bias.
  const float* residual;  // It has the stride of the output, and may be null.
  float* output;
  int64_t output_stride;
  // The tile prefetches as many bytes as the panel has, from here on. It may be any address.
  const std::byte* ahead;
  bool has_two_panels = false;  // Whether it takes in the next panel too.
};

// Transforms 3x3 filters of 16 bits to one row of Winograd's points, which are six panels of FP32:
//   output[x] = the sum over i and j of down[i] * across[x][j] * taps[3 * i + j]
struct FilterTransform {
  static constexpr int kPoints = 6;

  const std::byte* taps;  // Each of the nine is a panel.
  int64_t tap_bytes;      // From one to the next.
  int64_t depth;
  const float* down;
  const float (*across)[3];
  float* output;
};

struct FloatTile {
  int height;            // With up to this many rows, the tile reads a panel only once.
  int two_panel_height;  // Up to this many rows may take two panels at once, which is faster.
  void (*multiply)(FloatFormat, const PanelProduct&);
  // Turns `depth` values of k, which is a whole number of blocks, into a panel of FP32.
  void (*dequantize)(const BlockFormat&, const std::byte* panel, int64_t depth, float* to);
  void (*transform)(FloatFormat, const FilterTransform&);
};

struct BlockTile {
  const char* name;
  int height;
  // Quantises a row of whole blocks. A block with a value that is not finite gets a scale of NaN.
  void (*quantize)(const BlockFormat&, const float* row, int64_t depth, std::byte* to);
  void (*multiply)(const BlockFormat&, const PanelProduct&);
};

const FloatTile& FloatTileFor(Isa isa);

// Returns the tiles for `isa` that this CPU can run, slowest first. They all give the same bits.
std::vector<const BlockTile*> BlockTiles(Isa isa);

// Each is defined in a file of tiles/ that is compiled for its instructions.
extern const FloatTile kPortableFloats, kAvx2Floats, kAvx512Floats;
extern const BlockTile kPortableBlocks, kAvx2Blocks, kAvxVnniBlocks, kAvx512Blocks,
    kAvx512VnniBlocks, kNeonDotBlocks;

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_TILES_H_
