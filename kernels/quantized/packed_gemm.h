// The sizes of a product of words, and its loop over panels.

#ifndef RAGTIME_KERNELS_QUANTIZED_PACKED_GEMM_H_
#define RAGTIME_KERNELS_QUANTIZED_PACKED_GEMM_H_

#include <cstdint>

#include "kernels/matrix.h"
#include "kernels/quantized/tile.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

// Weights in someone else's memory. A filter's taps are next to each other, for each channel.
template <typename T>
struct FilterBank {
  // Calls visit(k, weight) for one filter. Along the depth k, a tap's channels are together, and
  // take up `room`.
  template <typename Visitor>
  void ForEachWeight(int64_t filter, int64_t room, const Visitor& visit) const {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const T* weights = data + filter * filter_stride + tap;
      for (int64_t channel = 0; channel < channels; ++channel)
        visit(tap * room + channel, weights[channel * channel_stride]);
    }
  }

  const T* data;
  int64_t taps;
  int64_t channels;
  int64_t filter_stride = taps * channels;
  int64_t channel_stride = taps;
};

struct PackedGemm {
  // In words. Packing expects them to be zeros.
  int64_t row_size() const { return terms + words * row_planes; }
  int64_t panel_size() const { return (terms + words * column_planes) * tile->panel; }
  int64_t size() const { return CeilDiv(columns, tile->panel) * panel_size(); }

  // A column's first word. Its others follow at intervals of a panel's width.
  uint32_t* Column(uint32_t* packed, int64_t column) const {
    return packed + column / tile->panel * panel_size() + column % tile->panel;
  }

  // The rows in each block but the last. A block stays in L2 while the panels go by.
  int64_t BlockRows(int64_t rows) const;

  // Rows as they are encoded: each one's terms, and then its words.
  WordRows Rows(const uint32_t* encoded, int64_t count) const {
    return {encoded, terms > 0 ? row_size() : 0, encoded + terms, row_size(), count};
  }

  // How many columns go with `first`, which is a multiple of kSumsWidth.
  int64_t Width(int64_t first) const { return std::min<int64_t>(kSumsWidth, columns - first); }

  // The sums of those columns. For signs, the rows must have kSpareRows, and so must `sums`.
  Matrix<const int32_t> Multiply(const WordRows& rows, const uint32_t* packed, int64_t first,
                                 int32_t* sums) const;
  // The same, into the output of a scaling that starts at column `first`.
  void Multiply(const WordRows& rows, const uint32_t* packed, int64_t first,
                WordScaling scaling) const;

  const WordTile* tile;
  int64_t columns;
  int64_t terms;
  int64_t words;
  int64_t row_planes = 1;
  int64_t column_planes = 1;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_PACKED_GEMM_H_
