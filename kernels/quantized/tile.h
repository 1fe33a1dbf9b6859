// The tiles, or micro-kernels, of the int8, BF16 and binary GEMMs.
//
// In every format, several values along k fill one 32-bit word, and one instruction takes the dot
// product of a row's word with a word from each of many columns. The formats therefore share their
// blocking and their epilogue, and a tile is little more than that instruction.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILE_H_
#define RAGTIME_KERNELS_QUANTIZED_TILE_H_

#include <cstdint>
#include <vector>

#include "kernels/isa.h"
#include "kernels/matrix.h"
#include "kernels/window.h"

namespace ragtime::kernels {

enum class Element { kInt8, kBf16, kBinary };

// How a tile's words hold their values. int8_gemm.h, bf16_gemm.h and binary_gemm.h have the
// details.
enum class Encoding { kInt16, kUint8, kInt8, kBf16, kSignWords, kSignBytes, kSignNibbles };

// How a panel holds its weights. The last two take the words along k two at a time.
enum class PanelLayout {
  kLines,        // There is a line for each word along k, with one entry for each column.
  kSpills,       // The lines are followed by spills, which spills.h describes.
  kPairsOfWords  // Each column has two words side by side, so a line has half of the columns.
};

// A list of spills serves this many columns. It starts with its length. Each spill is the index of
// a word along k, and then a word of weights for each of the columns.
inline constexpr int kSpillColumns = 8;
inline constexpr int kSpillSize = 1 + kSpillColumns;

// The row length of a block's buffer of sums. It is a multiple of every tile's panel width.
inline constexpr int kSumsWidth = 64;
// A tile may read and write extra rows, up to the next multiple of this.
inline constexpr int kSpareRows = 4;

// The left side of a GEMM, in the form that a tile reads.
//
// Each row and each column has up to two zero point terms. They are 32-bit integers, and the
// product of a row's term with a column's is added to their sum. An int8 GEMM corrects for its zero
// points in this way. A binary GEMM has one term, which counts the row's nonzero inputs.
struct EncodedRows {
  const uint32_t* zero_point_terms;
  int64_t terms_stride;  // It is 0 if all rows have the same terms.
  const uint32_t* words;
  int64_t stride;
  int64_t count;
};

// An int8 or BF16 tile can apply the epilogue to its sums while they are in registers, if its
// number of columns is a multiple of its column_step. The results have the bits that Epilogue
// gives.
struct TileEpilogue {
  const int32_t* offsets;  // There is an offset, a scale and a bias for each column.
  const float* scales;
  const float* biases;
  float low, high;
  int64_t stride;  // The row stride of the output and of the residual.

  float* floats;
  const float* row_scales;  // There is one for each row.
  const float* residual;

  uint8_t* bytes;  // An int8 output, which takes the place of `floats`.
  int32_t zero;
};

// The arguments of one call of a tile, which multiplies rows by one panel of packed weights.
struct TileArgs {
  EncodedRows rows;
  // A panel has a line for each zero point term, and then the weights.
  const uint32_t* panel;
  int64_t zero_point_terms;
  int64_t words;
  int64_t spill_list_size;  // The room that each list of spills has, in words.
  // The number of columns that are needed. A tile may compute more sums than that.
  int64_t columns;
  const uint32_t* next;  // The panel to prefetch.
  int32_t* sums;         // The sums go here if `epilogue` is null.
  const TileEpilogue* epilogue;
};

// A tile's depthwise kernel takes this many channels at a time, and this many pixels of a line.
inline constexpr int kDepthwiseChannels = 16;
inline constexpr int kDepthwisePixels = 64;

// The arguments of an int8 tile's depthwise kernel, which computes lines of one NHWC image.
struct DepthwiseTileArgs {
  const uint8_t* input;
  int64_t channels;
  WindowAxis y, x;
  int64_t begin, end;  // The output lines.
  uint8_t flip;        // XOR with this brings the input into the range that the tile takes.
  int32_t zero;        // The input's zero point after that XOR.
  // The weights, as Int8Depthwise lays them out, and the words that a column of a window takes.
  const uint32_t* weights;
  int64_t words;
  int64_t stride;     // The row stride of the weights and of the sums.
  uint32_t* scratch;  // Room for the words of kDepthwisePixels windows.
  // The sums go here if `epilogue` is null. An epilogue must have an int8 output, and then the
  // channels are a multiple of kDepthwiseChannels.
  int32_t* sums;
  const TileEpilogue* epilogue;
};

// The signs of 32 channels, with one bit for each. A zero has neither bit set.
struct Signs {
  uint32_t positive = 0;
  uint32_t negative = 0;
};

// A binary tile's faster versions of EncodeBinaryRows and CompareSums, if it has any. `compare`
// takes only multiples of 32 columns.
struct BinaryRoutines {
  void (*encode)(const Matrix<const Signs>& x, uint32_t* rows) = nullptr;
  void (*compare)(const Matrix<const int32_t>& sums, const int32_t* low, const int32_t* high,
                  Signs* signs, int64_t stride) = nullptr;
};

struct GemmTile {
  // Returns how many words along k the tile takes at once.
  int run() const { return layout == PanelLayout::kLines ? 1 : 2; }

  const char* name;
  Encoding encoding;
  int panel;
  void (*multiply)(const TileArgs&);
  int column_step = 16;  // The tile computes columns in multiples of this.
  // An encoded row starts at a multiple of this many words, and so do its values.
  int row_step = 1;
  PanelLayout layout = PanelLayout::kLines;
  void (*depthwise)(const DepthwiseTileArgs&) = nullptr;
  // A tile that is faster than this one if few of the weights spill.
  const GemmTile* for_small_weights = nullptr;
  BinaryRoutines signs = {};
};

// Returns the tiles for `isa` that this CPU can run, slowest first. Only BF16 may have none.
std::vector<const GemmTile*> GemmTiles(Isa isa, Element element);

// Each is defined in a file of tiles/ that is compiled for its instructions.
extern const GemmTile kSse2Shorts, kAvx2Shorts, kAvx2Signs, kAvxVnni, kAvx512Shorts, kAvx512Vnni,
    kAvx512Bfloats, kAvx512Signs, kAmxBytes, kAmxBfloats, kNeonShorts, kNeonDot, kNeonI8mm,
    kNeonBfloats;

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILE_H_
