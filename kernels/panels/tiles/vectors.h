// The vectors of the instruction set that a file of this folder is compiled for.
//
// Such a file must call no inline function that the linker could share with another file. That is
// why the headers here have everything in an unnamed namespace, and use no standard algorithm.

#ifndef RAGTIME_KERNELS_PANELS_TILES_VECTORS_H_
#define RAGTIME_KERNELS_PANELS_TILES_VECTORS_H_

#if defined(__aarch64__)
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#include "kernels/panels/tiles.h"

namespace ragtime::kernels {
namespace {  // NOLINT(google-build-namespaces)

#if defined(__AVX512F__)
inline constexpr int kLanes = 16;
#elif defined(__AVX2__)
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif

inline constexpr int kHalfPanel = kPanelColumns / 2;
inline constexpr int64_t kCacheLine = 64;

// NOLINTBEGIN(modernize-use-using): an alias would lose the attributes.
typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef uint32_t Words __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
typedef uint16_t Halves __attribute__((vector_size(2 * kLanes), aligned(2), may_alias));
typedef int32_t Word __attribute__((may_alias));
// NOLINTEND(modernize-use-using)

// A tile holds kPairs pairs of vectors for each row. The second of a pair lies half a panel after
// the first. Pairs past kMostPairs are those of the next panel.
inline constexpr int kMostPairs = kHalfPanel / kLanes;
constexpr int ColumnOf(int vector) {
  return vector / 2 * kLanes + (vector % 2 + vector / 2 / kMostPairs) * kHalfPanel;
}

inline Floats Load(const float* from) { return *reinterpret_cast<const Floats*>(from); }
inline Words LoadWords(const std::byte* from) { return *reinterpret_cast<const Words*>(from); }
inline void Store(Floats values, float* to) { *reinterpret_cast<Floats*>(to) = values; }
inline Floats Broadcast(float value) { return value - Floats{}; }
inline Floats ToFloats(Integers values) { return __builtin_convertvector(values, Floats); }

// It is fused wherever Halide's kernels fuse it.
inline Floats MultiplyAdd(Floats a, Floats b, Floats sum) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(a, b, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(a, b, sum);
#elif defined(__aarch64__)
  return vfmaq_f32(sum, a, b);
#else
  return a * b + sum;
#endif
}

// The values must be finite.
inline Floats WidenFp16(Halves values) {
#if defined(__AVX512F__)
  return _mm512_maskz_cvtph_ps(0xFFFF, reinterpret_cast<__m256i>(values));
#elif defined(__AVX2__)
  return _mm256_cvtph_ps(reinterpret_cast<__m128i>(values));
#elif defined(__aarch64__)
  return vcvt_f32_f16(reinterpret_cast<float16x4_t>(values));
#else
  const auto bits = __builtin_convertvector(values, Words);
  const Words size = bits & 0x7FFF;
  const auto subnormal =
      reinterpret_cast<Words>(ToFloats(reinterpret_cast<Integers>(size)) * 0x1p-24F);
  const Words normal = (size << 13) + (112 << 23);
  return reinterpret_cast<Floats>((size < 0x400 ? subnormal : normal) | (bits ^ size) << 16);
#endif
}

// The table has 16 values.
inline Floats LookUp(const float* table, Words places) {
#if defined(__AVX512F__)
  return _mm512_maskz_permutexvar_ps(0xFFFF, reinterpret_cast<__m512i>(places), Load(table));
#elif defined(__AVX2__)
  const Floats low = _mm256_permutevar8x32_ps(Load(table), reinterpret_cast<__m256i>(places));
  const Floats high = _mm256_permutevar8x32_ps(Load(table + 8), reinterpret_cast<__m256i>(places));
  return _mm256_blendv_ps(low, high, reinterpret_cast<__m256>(places << 28));
#elif defined(__aarch64__)
  const auto bytes = reinterpret_cast<uint8x16_t>(places * 0x04040404 + 0x03020100);
  return reinterpret_cast<Floats>(
      vqtbl4q_u8(vld1q_u8_x4(reinterpret_cast<const uint8_t*>(table)), bytes));
#else
  return Floats{table[places[0]], table[places[1]], table[places[2]], table[places[3]]};
#endif
}

// Returns one vector of a line's columns, counted from column `first`.
template <FloatFormat kFormat>
Floats LoadColumns(const std::byte* line, int64_t first, int vector) {
  if constexpr (kFormat == FloatFormat::kFp32) {
    return Load(reinterpret_cast<const float*>(line) + first + ColumnOf(vector));
  } else if constexpr (kFormat == FloatFormat::kFp16) {
    return WidenFp16(*reinterpret_cast<const Halves*>(line + 2 * (first + ColumnOf(vector))));
  } else {
    const Words pair = LoadWords(line + 4 * (first + ColumnOf(vector & ~1)));
    return reinterpret_cast<Floats>(vector % 2 == 0 ? pair << 16 : pair & 0xFFFF0000);
  }
}

// Where one tile lies in a PanelProduct, and what it prefetches.
struct Place {
  int64_t row;
  int64_t column;
  const std::byte* ahead;
  int64_t pace;  // For each cache line of the panel that the tile passes, in bytes.
};

template <int kHeight, int kVectors>
[[gnu::always_inline]] inline void StartSums(const PanelProduct& product, const Place& place,
                                             Floats* sums) {
  const float* start = product.start + place.row * product.start_stride + place.column;
#pragma GCC unroll 32
  for (int i = 0; i < kHeight * kVectors; ++i)
    sums[i] = Load(start + i / kVectors * product.start_stride + ColumnOf(i % kVectors));
}

template <int kHeight, int kVectors>
[[gnu::always_inline]] inline void StoreSums(const PanelProduct& product, const Place& place,
                                             Floats* sums) {
  const int64_t stride = product.output_stride;
  const int64_t first = place.row * stride + place.column;
  float* const output = product.output + first;
  if (const float* residual = product.residual) {
#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kVectors; ++i)
      sums[i] += Load(residual + first + i / kVectors * stride + ColumnOf(i % kVectors));
  }
#pragma GCC unroll 32
  for (int i = 0; i < kHeight * kVectors; ++i)
    Store(sums[i], output + i / kVectors * stride + ColumnOf(i % kVectors));
}

template <typename Tile, int kHeight, int kPairs>
void RunTileOfHeight(const Tile& tile, const Place& place, int64_t height) {
  if constexpr (kHeight > 1) {
    if (height < kHeight) return RunTileOfHeight<Tile, kHeight - 1, kPairs>(tile, place, height);
  }
  tile.template Run<kHeight, kPairs>(place);
}

// Covers a product with tiles of up to kHeight rows and kPairs pairs. A tile with few rows cannot
// hide the latency of its sums, so all get about the same height. They share the prefetching, since
// asking for a whole panel during the first tile would stall.
template <int kHeight, int kPairs, typename Tile>
void RunTiles(const Tile& tile, const PanelProduct& product, int64_t panel_bytes) {
  constexpr int kPasses = kMostPairs / kPairs;
  const auto rows = static_cast<uint32_t>(product.row_count);
  const uint32_t tiles = (rows + kHeight - 1) / kHeight;
  const uint32_t pace = (kCacheLine + tiles * kPasses - 1) / (tiles * kPasses);
  const uint32_t low = rows / tiles, tall = rows % tiles;
  Place place = {.row = 0, .ahead = product.ahead, .pace = pace};
  for (uint32_t i = 0; i < tiles; ++i) {
    const int64_t height = low + (i < tall ? 1 : 0);
    for (place.column = 0; place.column < kHalfPanel; place.column += int64_t{kPairs} * kLanes) {
      RunTileOfHeight<Tile, kHeight, kPairs>(tile, place, height);
      place.ahead += panel_bytes / kCacheLine * pace;
    }
    place.row += height;
  }
}

inline void PrefetchAndAdvance(const std::byte*& ahead, int64_t bytes) {
  __builtin_prefetch(ahead, 0, 2);
  ahead += bytes;
}

// Reads the start of a block, and returns its weights.
struct BlockStart {
  BlockStart(const BlockFormat& format, const std::byte* block)
      : has_bf16_scales(format.has_bf16_scales),
        scales(block),
        zero_points(scales + (has_bf16_scales ? 2 : 4) * int64_t{kPanelColumns}),
        weights(zero_points + (format.has_zero_points ? 2 * kPanelColumns : 0)) {}

  Floats Scales(int64_t first, int vector) const {
    return has_bf16_scales ? LoadColumns<FloatFormat::kBf16>(scales, first, vector)
                           : LoadColumns<FloatFormat::kFp32>(scales, first, vector);
  }

  Integers ZeroPoints(int64_t first, int vector) const {
    const Words pair = LoadWords(zero_points + 4 * (first + ColumnOf(vector & ~1)));
    return reinterpret_cast<Integers>(vector % 2 == 0 ? pair & 0xFFFF : pair >> 16);
  }

  bool has_bf16_scales;
  const std::byte* scales;
  const std::byte* zero_points;
  const std::byte* weights;
};

inline constexpr int64_t kGroupBytes = 4 * int64_t{kPanelColumns};

}  // namespace
}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_TILES_VECTORS_H_
