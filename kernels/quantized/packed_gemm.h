// The memory layout of a quantised GEMM's operands, and its loop over panels of weights.

#ifndef RAGTIME_KERNELS_QUANTIZED_PACKED_GEMM_H_
#define RAGTIME_KERNELS_QUANTIZED_PACKED_GEMM_H_

#include <cstdint>

#include "kernels/matrix.h"
#include "kernels/quantized/tile.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

// A view of unpacked weights. Within a filter, the taps of each channel are adjacent, as in ONNX.
template <typename T>
struct FilterBank {
  // Calls visit(k, weight) for each weight of one filter. Along k, the channels of each tap are
  // adjacent, and each tap takes up `room` places.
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
  static constexpr int64_t kMostBlockRows = 96;  // The sums of this many rows stay in L1.

  // These sizes count 32-bit words. Packing expects its buffer to start as zeros.
  int64_t values_at() const { return RoundUp(zero_point_terms, tile->row_step); }
  int64_t row_size() const { return values_at() + RoundUp(words * row_planes, tile->row_step); }
  int64_t panel_lines() const { return zero_point_terms + words * column_planes + spill_lines; }
  int64_t panel_size() const { return panel_lines() * tile->panel; }
  int64_t size() const { return CeilDiv(columns, tile->panel) * panel_size(); }

  // Returns a column's first word. Its other words follow at intervals of a panel's width.
  uint32_t* Column(uint32_t* packed, int64_t column) const {
    return packed + column / tile->panel * panel_size() + column % tile->panel;
  }

  // Returns the number of rows in each block but the last. A block stays in L2 while it is
  // multiplied by every panel.
  int64_t BlockRows(int64_t rows) const;

  // Returns a view of encoded rows, each of which has its zero point terms and then its words.
  EncodedRows Rows(const uint32_t* encoded, int64_t count) const {
    return {encoded, zero_point_terms > 0 ? row_size() : 0, encoded + values_at(), row_size(),
            count};
  }

  // Returns how many columns one Multiply computes from `first` on. `first` is a multiple of
  // kSumsWidth.
  int64_t Width(int64_t first) const { return std::min<int64_t>(kSumsWidth, columns - first); }

  // Computes the sums of those columns. For a binary tile, `rows` and `sums` must both have room up
  // to a multiple of kSpareRows rows.
  Matrix<const int32_t> Multiply(const EncodedRows& rows, const uint32_t* packed, int64_t first,
                                 int32_t* sums) const;
  // Computes the same sums, and stores them through an epilogue that starts at column `first`.
  void Multiply(const EncodedRows& rows, const uint32_t* packed, int64_t first,
                TileEpilogue epilogue) const;

  const GemmTile* tile;
  int64_t columns;
  // Each row and each column has this many zero point terms, and this many words along k.
  int64_t zero_point_terms;
  int64_t words;
  // A binary tile takes several stored words of a row, or of a column, for each word along k.
  int64_t row_planes = 1;
  int64_t column_planes = 1;
  int64_t spill_lines = 0;  // A panel's lists of spills take as much room as this many lines.
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_PACKED_GEMM_H_
