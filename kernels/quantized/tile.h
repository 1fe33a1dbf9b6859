// Products of narrow numbers. Whatever they are, several along the depth fill a word of 32 bits,
// and one instruction takes the dot product of a row's word with a word of each of many columns. So
// the blocking and the epilogue are shared, and a tile is little more than that instruction.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILE_H_
#define RAGTIME_KERNELS_QUANTIZED_TILE_H_

#include <cstdint>
#include <vector>

#include "kernels/isa.h"
#include "kernels/matrix.h"

namespace ragtime::kernels {

enum class Element { kBytes, kBfloats, kSigns };

// What a tile's words hold. integers.h, bfloats.h and signs.h have the details.
enum class Encoding {
  kShorts,
  kUnsignedBytes,
  kSignedBytes,
  kBfloats,
  kSignWords,
  kSignBytes,
  kSignNibbles
};

// The sums of a block lie in rows of this length, which is a multiple of every tile's panel.
inline constexpr int kSumsWidth = 64;
// A tile may read and write rows up to the next multiple of this.
inline constexpr int kSpareRows = 4;

// Each row and each column has up to two `terms`, whole integers whose products are added to the
// sum as well. They carry what must be corrected for, such as zero points.
struct WordRows {
  const uint32_t* terms;
  int64_t terms_stride;  // 0 if all rows have the same.
  const uint32_t* words;
  int64_t stride;
  int64_t count;
};

// What a tile of bytes or bfloats can make of its sums while they are in registers, with the bits
// that Finish gives. It takes a multiple of kScaledColumns.
inline constexpr int kScaledColumns = 16;
struct WordScaling {
  const int32_t* offsets;  // For each column, as are the next two.
  const float* scales;
  const float* biases;
  float low, high;
  int64_t stride;  // Of the output and the residual.

  float* floats;
  const float* row_scales;  // For each row.
  const float* residual;

  uint8_t* bytes;  // Instead of the floats.
  int32_t zero;
};

// Rows times one panel.
struct WordBlock {
  WordRows rows;
  const uint32_t* panel;  // The terms, and then a word of each column, and then the next.
  int64_t terms;
  int64_t words;
  int64_t columns;       // That matter. A tile may compute more of the sums.
  const uint32_t* next;  // The panel to prefetch.
  int32_t* sums;         // Unless there is a scaling.
  const WordScaling* scaling;
};

// Lines of a 3x3 depthwise convolution of bytes into bytes, with no dilation, a stride of 1 or 2
// along x, and weights that lie from -128 to 127.
inline constexpr int kByteWindowChannels = 32;  // It takes no fewer.
struct ByteWindows {
  const uint8_t* input;
  int64_t height, width, channels;
  int64_t top, left;  // Where the first window starts, which may be in the padding.
  int64_t stride_y, stride_x;
  int64_t lines, pixels;  // Of the output.
  uint8_t flip;           // Makes the input unsigned,
  uint8_t zero;           // and this is its zero point then.
  const float* weights;   // As IntegerDepthwise has them.
  WordScaling scaling;
};

// A bit for each of 32 channels.
struct Signs {
  uint32_t positive = 0;
  uint32_t negative = 0;
};

// A tile's own forms of EncodeSigns and CompareSums. The second takes multiples of 32 columns.
struct SignSteps {
  void (*encode)(const Matrix<const Signs>& x, uint32_t* rows) = nullptr;
  void (*compare)(const Matrix<const int32_t>& sums, const int32_t* low, const int32_t* high,
                  Signs* signs, int64_t stride) = nullptr;
};

struct WordTile {
  const char* name;
  Encoding encoding;
  int panel;
  void (*multiply)(const WordBlock&);
  void (*depthwise)(const ByteWindows&) = nullptr;
  SignSteps signs = {};
};

// Those that go with `isa` and that this CPU runs, slowest first. Only bfloats may have none.
std::vector<const WordTile*> WordTiles(Isa isa, Element element);

// Each is defined in a file of tiles/ that is compiled for its instructions.
extern const WordTile kSse2Shorts, kAvx2Shorts, kAvx2Signs, kAvxVnni, kAvx512Shorts, kAvx512Vnni,
    kAvx512Bfloats, kAvx512Signs, kNeonShorts, kNeonDot, kNeonBfloats;

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILE_H_
