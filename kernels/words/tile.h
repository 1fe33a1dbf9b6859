// Products of narrow numbers. Whatever they are, several along the depth fill a word of 32 bits,
// and one instruction takes the dot product of a row's word with a word of each of many columns. So
// the blocking and the epilogue are shared, and a tile is little more than that instruction.

#ifndef RAGTIME_KERNELS_WORDS_TILE_H_
#define RAGTIME_KERNELS_WORDS_TILE_H_

#include <cstdint>
#include <vector>

#include "kernels/isa.h"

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

// Rows times one panel. Each row and each column starts with `terms` whole integers, whose products
// are added to the sum as well. They carry what must be corrected for, such as zero points.
struct WordBlock {
  const uint32_t* rows;
  int64_t count;
  int64_t stride;
  const uint32_t* panel;  // A word of each column, and then the next.
  int64_t terms;
  int64_t words;
  const uint32_t* next;  // The panel to prefetch.
  int32_t* sums;
};

struct WordTile {
  const char* name;
  Encoding encoding;
  int panel;
  void (*multiply)(const WordBlock&);
};

// Those that go with `isa` and that this CPU runs, slowest first. Only bfloats may have none.
std::vector<const WordTile*> WordTiles(Isa isa, Element element);

// Each is defined in a file of tiles/ that is compiled for its instructions.
extern const WordTile kSse2Shorts, kAvx2Shorts, kAvx2Signs, kAvxVnni, kAvx512Shorts, kAvx512Vnni,
    kAvx512Bfloats, kAvx512Signs, kNeonShorts, kNeonDot, kNeonBfloats;

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_WORDS_TILE_H_
