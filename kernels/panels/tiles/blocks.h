// The loops of a BlockTile, around its dot product.

#ifndef RAGTIME_KERNELS_PANELS_TILES_BLOCKS_H_
#define RAGTIME_KERNELS_PANELS_TILES_BLOCKS_H_

#include "kernels/panels/tiles/vectors.h"

namespace ragtime::kernels {
namespace {  // NOLINT(google-build-namespaces)

// `Dot` multiplies the four unsigned bytes in each lane by four signed ones. It is of one of two
// kinds, and has
//   static Integers Add(Integers sums, Words weights, Words values);
//
// A full dot product adds to 32-bit sums. If it takes only signed weights, it has a kShift of 128.
struct FullDot {
  static constexpr bool kIsFull = true;
  static constexpr int kShift = 0;
};

// A narrow one adds to two 16-bit sums in each lane. Those can hold the products of kBlockStep
// weights of 4 bits, so a weight of 8 bits is taken as two halves. It also has
//   static Integers Widen(Integers narrow_sums, int16_t factor);
struct NarrowDot {
  static constexpr bool kIsFull = false;
  static constexpr int kShift = 0;
};

template <typename Dot, int kBits>
struct BlockLoop {
  static constexpr int kGroups = kBlockStep * kBits / 32;  // In one step.
  static constexpr int kShift = kBits == 8 ? Dot::kShift : 0;

  // Adds the products of one word of each row.
  template <int kHeight, int kVectors>
  [[gnu::always_inline]] static void AddWord(const Words* weights, const std::byte* x,
                                             int64_t stride, Integers* sums) {
#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kVectors; ++i) {
      const auto word =
          static_cast<uint32_t>(*reinterpret_cast<const Word*>(x + i / kVectors * stride));
      sums[i] = Dot::Add(sums[i], weights[i % kVectors], Words{} + word);
    }
  }

  enum Part { kLowHalves, kHighHalves, kBytes };

  template <int kHeight, int kVectors>
  [[gnu::always_inline]] static void AddGroup(const std::byte* group, Part part, const std::byte* x,
                                              int64_t stride, Integers* sums) {
    Words weights[kVectors];
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const Words words = LoadWords(group + 4 * int64_t{ColumnOf(v)});
      weights[v] =
          part == kBytes ? words ^ (kShift * 0x01010101U) : words >> (4 * part) & 0x0F0F0F0F;
    }
    AddWord<kHeight, kVectors>(weights, x, stride, sums);
  }

  // Adds the products of kBlockStep values of k. `part` is that of weights of 8 bits.
  template <int kHeight, int kVectors>
  [[gnu::always_inline]] static void AddGroups(const std::byte* weights, Part part,
                                               const std::byte* x, int64_t stride, Integers* sums) {
#pragma GCC unroll 8
    for (int64_t word = 0; word < kBlockStep / 4; ++word) {
      const Part half = word % 2 == 0 ? kLowHalves : kHighHalves;
      AddGroup<kHeight, kVectors>(weights + word * kBits / 8 * kGroupBytes,
                                  kBits == 8 ? part : half, x + 4 * word, stride, sums);
    }
  }

  template <int kHeight, int kVectors>
  [[gnu::always_inline]] static void AddStep(const std::byte* weights, const std::byte* x,
                                             int64_t stride, Integers* sums) {
    if constexpr (Dot::kIsFull) {
      AddGroups<kHeight, kVectors>(weights, kBytes, x, stride, sums);
    } else {
#pragma GCC unroll 1  // Both halves at once would not fit the registers.
      for (int half = 0; half < kBits / 4; ++half) {
        Integers narrow[kHeight * kVectors] = {};
        AddGroups<kHeight, kVectors>(weights, half == 0 ? kLowHalves : kHighHalves, x, stride,
                                     narrow);
#pragma GCC unroll 32
        for (int i = 0; i < kHeight * kVectors; ++i)
          sums[i] += Dot::Widen(narrow[i], half == 0 ? 1 : 16);
      }
    }
  }

  template <int kHeight, int kPairs>
  [[gnu::noinline]] void Run(const Place& place) const {
    constexpr int kVectors = 2 * kPairs;
    Floats totals[kHeight * kVectors];
    StartSums<kHeight, kVectors>(product, place, totals);
    const int64_t stride = product.row_bytes, column = place.column, pace = place.pace;
    const std::byte* ahead = place.ahead;
    const std::byte* x = product.rows + place.row * stride;
    const std::byte* next = product.panel;
    for (int64_t k = 0; k < product.depth; k += format.size, x += sizeof(BlockEnd)) {
      const BlockStart block(format, next);
      for (; next < block.weights; next += kCacheLine) PrefetchAndAdvance(ahead, pace);
      const std::byte* const end = x + format.size;
      const auto end_of = [&](int row) {
        return reinterpret_cast<const BlockEnd*>(end + row * stride);
      };

      // The sums start from the term that takes the weights' zero points out again.
      Integers sums[kHeight * kVectors];
#pragma GCC unroll 32
      for (int i = 0; i < kHeight * kVectors; ++i)
        sums[i] = Integers{} + end_of(i / kVectors)->offset;
      if (format.has_zero_points) [[unlikely]] {
#pragma GCC unroll 32
        for (int i = 0; i < kHeight * kVectors; ++i)
          sums[i] *= block.ZeroPoints(column, i % kVectors) - kShift;
      }

      do {
#pragma GCC unroll 16
        for (int i = 0; i < kGroups * kGroupBytes / kCacheLine; ++i)
          PrefetchAndAdvance(ahead, pace);
        AddStep<kHeight, kVectors>(next + 4 * column, x, stride, sums);
        next += kGroups * kGroupBytes;
        x += kBlockStep;
      } while (x < end);

      Floats scales[kVectors];
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) scales[v] = block.Scales(column, v);
#pragma GCC unroll 32
      for (int i = 0; i < kHeight * kVectors; ++i) {
        totals[i] = MultiplyAdd(ToFloats(sums[i]) * scales[i % kVectors],
                                Broadcast(end_of(i / kVectors)->scale), totals[i]);
      }
    }
    StoreSums<kHeight, kVectors>(product, place, totals);
  }

  const BlockFormat format;
  const PanelProduct& product;
};

// Combines all the lanes, and gives each the result.
template <int kDistance = kLanes / 2>
Integers AcrossLanes(Integers values, const auto& combine) {
  if constexpr (kDistance == 0) {
    return values;
  } else {
    Integers others;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes; ++lane) others[lane] = values[lane ^ kDistance];
    return AcrossLanes<kDistance / 2>(combine(values, others), combine);
  }
}

template <typename Dot, int kHeight>
struct Blocks {
  static void Quantize(const BlockFormat& format, const float* row, int64_t depth, std::byte* to) {
    // NOLINTNEXTLINE(modernize-use-using)
    typedef int8_t Bytes __attribute__((vector_size(kLanes), aligned(1), may_alias));
    const int64_t size = format.size;
    const int zero_point = format.bits == 4 ? 8 : 128 - Dot::kShift;
    const int factor = format.has_zero_points ? -1 : -zero_point;
    const auto larger = [](Integers a, Integers b) { return a > b ? a : b; };
    for (const float* const end = row + depth; row < end; row += size) {
      // The bits of sizes are in the order of their values, with NaN above infinity.
      Integers sizes = {};
      for (int64_t k = 0; k < size; k += kLanes)
        sizes = larger(sizes, reinterpret_cast<Integers>(Load(row + k)) & INT32_MAX);
      const float largest = reinterpret_cast<Floats>(AcrossLanes(sizes, larger))[0];
      const float gain = largest > 0x1p-120F ? 127 / largest : 0;

      Integers sums = {};
      for (int64_t k = 0; k < size; k += kLanes, to += kLanes) {
        constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
        const Integers values =
            reinterpret_cast<Integers>(Load(row + k) * gain + kRounder) << 24 >> 24;
        *reinterpret_cast<Bytes*>(to) = __builtin_convertvector(values, Bytes);
        sums += values;
      }
      const int32_t sum = AcrossLanes(sums, [](Integers a, Integers b) { return a + b; })[0];
      *reinterpret_cast<BlockEnd*>(to) = {largest * (1.0F / 127) + largest * 0, sum * factor};
      to += sizeof(BlockEnd);
    }
  }

  static void Multiply(const BlockFormat& format, const PanelProduct& product) {
    const int64_t start_bytes = BlockStart(format, product.panel).weights - product.panel;
    const int64_t bytes =
        product.depth / format.size * start_bytes + product.depth * kPanelColumns * format.bits / 8;
    if (format.bits == 4)
      return RunTiles<kHeight, 1>(BlockLoop<Dot, 4>{format, product}, product, bytes);
    RunTiles<kHeight, 1>(BlockLoop<Dot, 8>{format, product}, product, bytes);
  }

  static constexpr BlockTile Tile(const char* name) {
    return {name, kMostPairs == 1 ? kHeight : 0, Quantize, Multiply};
  }
};

}  // namespace
}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_TILES_BLOCKS_H_
