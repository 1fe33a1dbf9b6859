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
    constexpr int kVectors = 2 * kPairs, kInPanel = 2 * kMostPairs;
    Floats sums[kHeight * kVectors];
    StartSums<kHeight, kVectors>(product, place, sums);
    const int64_t stride = product.row_bytes, column = place.column, pace = place.pace;
    const std::byte* ahead = place.ahead;
    const std::byte* x = product.rows + place.row * stride;
    const int64_t panel_bytes = product.depth * kLineBytes;
    const std::byte* const end = product.panel + panel_bytes;
    for (const std::byte* line = product.panel; line < end; line += kLineBytes, x += 4) {
#pragma GCC unroll 2
      for (int i = 0; i < kLineBytes / kCacheLine; ++i) {
        if (kVectors > kInPanel) __builtin_prefetch(ahead + panel_bytes, 0, 2);
        PrefetchAndAdvance(ahead, pace);
      }
      Floats weights[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v)
        weights[v] = LoadColumns<kFormat>(line + v / kInPanel * panel_bytes, column, v % kInPanel);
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
  // It takes eight sums to hide the latency of multiply-adds.
  static constexpr int kTwoPanelRows = 8 / (4 * kMostPairs);

  template <FloatFormat kFormat>
  static void MultiplyIn(const PanelProduct& product) {
    const FloatLoop<kFormat> loop = {product};
    if constexpr (kTwoPanelRows > 0) {
      const Place whole = {.ahead = product.ahead, .pace = kCacheLine};
      if (product.has_two_panels)
        return RunTileOfHeight<decltype(loop), kTwoPanelRows, 2 * kMostPairs>(loop, whole,
                                                                              product.row_count);
    }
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

  template <int kBits, bool kHasCodebook = false>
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
            const Floats units = kHasCodebook
                                     ? LookUp(format.codebook, weights)
                                     : ToFloats(reinterpret_cast<Integers>(weights) - zeros);
            Store(units * scales, to + (group * kInGroup + i) * kPanelColumns + ColumnOf(v));
          }
        }
      }
      panel = block.weights + groups * kGroupBytes;
    }
  }

  static void Dequantize(const BlockFormat& format, const std::byte* panel, int64_t depth,
                         float* to) {
    if (format.codebook != nullptr) return DequantizeFrom<4, true>(format, panel, depth, to);
    (format.bits == 4 ? DequantizeFrom<4> : DequantizeFrom<8>)(format, panel, depth, to);
  }

  template <FloatFormat kFormat>
  static void TransformFrom(const FilterTransform filters) {
    constexpr int kPoints = FilterTransform::kPoints;
    Floats down[3], across[kPoints][3];
    for (int i = 0; i < 3; ++i) {
      down[i] = Broadcast(filters.down[i]);
      for (int x = 0; x < kPoints; ++x) across[x][i] = Broadcast(filters.across[x][i]);
    }
    const auto dot = [](const Floats* a, Floats first, Floats second, Floats third) {
      return MultiplyAdd(a[2], third, MultiplyAdd(a[1], second, a[0] * first));
    };
    for (int64_t k = 0; k < filters.depth; ++k) {
      const std::byte* line = filters.taps + k * FloatLoop<kFormat>::kLineBytes;
#pragma GCC unroll 2
      for (int v = 0; v < 2 * kMostPairs; ++v) {
        const auto tap = [&](int i) {
          return LoadColumns<kFormat>(line + i * filters.tap_bytes, 0, v);
        };
        const Floats left = dot(down, tap(0), tap(3), tap(6));
        const Floats middle = dot(down, tap(1), tap(4), tap(7));
        const Floats right = dot(down, tap(2), tap(5), tap(8));
#pragma GCC unroll 6
        for (int x = 0; x < kPoints; ++x) {
          Store(dot(across[x], left, middle, right),
                filters.output + (x * filters.depth + k) * kPanelColumns + ColumnOf(v));
        }
      }
    }
  }

  static void Transform(FloatFormat format, const FilterTransform& filters) {
    if (format == FloatFormat::kBf16) return TransformFrom<FloatFormat::kBf16>(filters);
    TransformFrom<FloatFormat::kFp16>(filters);
  }

  static constexpr FloatTile kTile = {kPairs == kMostPairs ? kHeight : kThinRows, kTwoPanelRows,
                                      Multiply, Dequantize, Transform};
};

}  // namespace
}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_TILES_FLOATS_H_
