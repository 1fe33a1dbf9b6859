// The FloatTile of the instruction set that this is compiled for.

#ifndef RAGTIME_KERNELS_PANELS_TILES_FLOATS_H_
#define RAGTIME_KERNELS_PANELS_TILES_FLOATS_H_

#include "kernels/panels/tiles/vectors.h"

namespace ragtime::kernels {
namespace {  // NOLINT(google-build-namespaces)

template <FloatFormat kFormat>
struct FloatLoop {
  static constexpr int64_t kLineBytes = kPanelColumns * (kFormat == FloatFormat::kFp32 ? 4 : 2);

  template <int kHeight, int kPairs>
  [[gnu::noinline]] void Run(const Place& place) const {
    constexpr int kVectors = 2 * kPairs;
    Floats sums[kHeight * kVectors];
    StartSums<kHeight, kVectors>(product, place, sums);
    const int64_t stride = product.row_bytes, column = place.column, pace = place.pace;
    const std::byte* ahead = place.ahead;
    const std::byte* x = product.rows + place.row * stride;
    const std::byte* const end = product.panel + product.depth * kLineBytes;
    for (const std::byte* line = product.panel; line < end; line += kLineBytes, x += 4) {
#pragma GCC unroll 2
      for (int i = 0; i < kLineBytes / kCacheLine; ++i) PrefetchAndAdvance(ahead, pace);
      Floats weights[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) weights[v] = LoadColumns<kFormat>(line, column, v);
#pragma GCC unroll 32
      for (int i = 0; i < kHeight * kVectors; ++i) {
        const float value = *reinterpret_cast<const float*>(x + i / kVectors * stride);
        sums[i] = MultiplyAdd(Broadcast(value), weights[i % kVectors], sums[i]);
      }
    }
    StoreSums<kHeight, kVectors>(product, place, sums);
  }

  const PanelProduct& product;
};

// A tile has up to kHeight rows of kPairs pairs. Up to kThinRows rows take all the columns at once.
template <int kHeight, int kPairs, int kThinRows>
struct Float {
  template <FloatFormat kFormat>
  static void MultiplyIn(const PanelProduct& product) {
    const FloatLoop<kFormat> loop = {product};
    const int64_t bytes = product.depth * loop.kLineBytes;
    if (product.row_count <= kThinRows)
      return RunTiles<kThinRows, kMostPairs>(loop, product, bytes);
    RunTiles<kHeight, kPairs>(loop, product, bytes);
  }

  static void Multiply(FloatFormat format, const PanelProduct& product) {
    if (format == FloatFormat::kFp32) return MultiplyIn<FloatFormat::kFp32>(product);
    if (format == FloatFormat::kBf16) return MultiplyIn<FloatFormat::kBf16>(product);
    MultiplyIn<FloatFormat::kFp16>(product);
  }

  template <int kBits>
  static void DequantizeFrom(const BlockFormat& format, const std::byte* panel, int64_t depth,
                             float* to) {
    constexpr int kInGroup = 32 / kBits;
    const int64_t groups = format.size / kInGroup;
    for (int64_t k = 0; k < depth; k += format.size, to += format.size * kPanelColumns) {
      const BlockStart block(format, panel);
      for (int v = 0; v < 2 * kMostPairs; ++v) {
        const Floats scales = block.Scales(0, v);
        const Integers zeros =
            format.has_zero_points ? block.ZeroPoints(0, v) : Integers{} + (1 << (kBits - 1));
        for (int64_t group = 0; group < groups; ++group) {
          const std::byte* from = block.weights + group * kGroupBytes + 4 * int64_t{ColumnOf(v)};
          __builtin_prefetch(from + 4096, 0, 2);
          const Words words = LoadWords(from);
#pragma GCC unroll 8
          for (int i = 0; i < kInGroup; ++i) {
            const Words weights = words >> (i % 4 * 8 + i / 4 * 4) & ((1 << kBits) - 1);
            Store(ToFloats(reinterpret_cast<Integers>(weights) - zeros) * scales,
                  to + (group * kInGroup + i) * kPanelColumns + ColumnOf(v));
          }
        }
      }
      panel = block.weights + groups * kGroupBytes;
    }
  }

  static void Dequantize(const BlockFormat& format, const std::byte* panel, int64_t depth,
                         float* to) {
    (format.bits == 4 ? DequantizeFrom<4> : DequantizeFrom<8>)(format, panel, depth, to);
  }

  static constexpr FloatTile kTile = {kPairs == kMostPairs ? kHeight : kThinRows, Multiply,
                                      Dequantize};
};

}  // namespace
}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_TILES_FLOATS_H_
