// Register tiles: the sizes on which the generators and the code that calls them must agree.

#ifndef RAGTIME_KERNELS_TILING_H_
#define RAGTIME_KERNELS_TILING_H_

#include <algorithm>
#include <cstdint>

#include "kernels/isa.h"

namespace ragtime::kernels {

inline constexpr int kCacheLineFloats = 16;

// A GEMM's tile is up to kTileRows by `panel` sums, which leaves enough registers for one row of
// the panel and one broadcast input.
inline constexpr int kTileRows = 6;
inline constexpr int kMaxPanel = 64;
// The GEMV kernel holds the sums of this many rows for two panels.
inline constexpr int kThinRows = kTileRows / 2;

inline constexpr int kMaxQueries = 48;

inline constexpr int kLeastDepthwisePixels = 4;

// The side of an output tile of Winograd's convolution, and of the input patch that it reads. The
// interpolation points are 0, infinity, ±kNearPoint and ±kFarPoint. Those two lose fewer bits than
// the usual 1 and 2.
inline constexpr int kWinogradTile = 4;
inline constexpr int kWinogradPatch = kWinogradTile + 2;
inline constexpr float kNearPoint = 0.625F;
inline constexpr float kFarPoint = 1.5F;

// The units that a recurrent cell's gates handle side by side.
inline constexpr int kGateLanes = 16;

struct Tiling {
  // Returns the number of prefetches in a round. There is one for every two cache lines of weights,
  // so two tiles can fetch a whole panel.
  constexpr int prefetches() const { return std::max(panel * round / kCacheLineFloats / 2, 1); }

  // Elementwise kernels take rows that are a whole number of these steps wide.
  constexpr int column_step() const { return std::min(panel, kCacheLineFloats); }

  int panel;       // Columns in a panel of packed weights.
  int panel_step;  // The last panel is computed only up to the next multiple of this.
  // The number of a panel's rows in one round of the unrolled inner loop. A core that runs two
  // hardware threads has too few issue slots left to count and prefetch after every row. Without
  // fused multiply-adds this must be 1, or LLVM would reorder the sums.
  int round;
  // Attention handles up to this many queries side by side, one in each lane, in whole steps.
  int queries;
  int query_step;
  int attention_rows;  // Keys, or value features, in one of attention's tiles.
  // A depthwise convolution's tile has this many channels, and up to this many pixels.
  int depthwise_channels;
  int depthwise_pixels;
  int sign_panel;  // The number of columns in a binary tile. A vector holds one byte of each.
};

constexpr Tiling TilingFor(Isa isa) {
  switch (isa) {
    case Isa::kAvx2:
      return {.panel = 16,
              .panel_step = 8,
              .round = 8,
              .queries = 24,
              .query_step = 8,
              .attention_rows = 4,
              .depthwise_channels = 16,
              .depthwise_pixels = 5,
              .sign_panel = 32};
    case Isa::kNeon:
      return {.panel = 16,
              .panel_step = 16,
              .round = 1,
              .queries = 16,
              .query_step = 8,
              .attention_rows = 4,
              .depthwise_channels = 8,
              .depthwise_pixels = 5,
              .sign_panel = 64};
    case Isa::kAvx512:
      return {.panel = 64,
              .panel_step = 16,
              .round = 2,
              .queries = 48,
              .query_step = 16,
              .attention_rows = 8,
              .depthwise_channels = 32,
              .depthwise_pixels = 4,
              .sign_panel = 64};
    case Isa::kBaseline:
      break;
  }
  return {.panel = 8,
          .panel_step = 8,
          .round = 1,
          .queries = 8,
          .query_step = 4,
          .attention_rows = 4,
          .depthwise_channels = 8,
          .depthwise_pixels = 4,
          .sign_panel = 32};
}

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_TILING_H_
