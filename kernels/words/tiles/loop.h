// The loop around a dot product of words. The files that include this are compiled with flags of
// their own, so they must call no inline function that another file could share.

#ifndef RAGTIME_KERNELS_WORDS_TILES_LOOP_H_
#define RAGTIME_KERNELS_WORDS_TILES_LOOP_H_

#include "kernels/words/tile.h"

namespace ragtime::kernels {

// A tile is up to kRows by kVectors sums of kLanes each. A file derives from this in an unnamed
// namespace, and adds:
//   static Sum Add(Sum sum, const uint32_t* row_word, Vector column_words);
template <typename Dot, int kLanes, int kRows, int kVectors>
struct TileLoop {
  // NOLINTNEXTLINE(modernize-use-using): an alias would lose the attributes.
  typedef uint32_t Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  using Sum = Vector;
  static constexpr int kPlanes = 1;  // Words of a row for each of a column.
  static constexpr int kPanel = kLanes * kVectors;

  static Vector Total(Vector sum) { return sum; }
  static Vector Broadcast(uint32_t word) { return Vector{} + word; }

  // A low tile cannot hide the latency of its sums, so the heights are about equal.
  static void Multiply(const WordBlock& block) {
    const int64_t tiles = (block.count + kRows - 1) / kRows;
    const int64_t share = ((block.terms + block.words) * kPanel + tiles - 1) / tiles;
    const int64_t low = block.count / tiles;
    const int64_t tall = block.count % tiles;
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      for (int64_t i = 0; i < share; i += 16)
        __builtin_prefetch(block.next + tile * share + i, 0, 2);
      const int64_t height = low + (tile < tall ? 1 : 0);
      MultiplyRows<kRows>(block, row, height);
      row += height;
    }
  }

 private:
  template <int kHeight>
  [[gnu::always_inline]] static void MultiplyRows(const WordBlock& block, int64_t row,
                                                  int64_t height) {
    if constexpr (kHeight > 1) {
      if (height < kHeight) return MultiplyRows<kHeight - 1>(block, row, height);
    }
    const int64_t stride = block.stride, terms = block.terms;
    const uint32_t* rows = block.rows + row * stride;
    // NOLINTBEGIN(modernize-use-auto): GCC would deduce the types without their attributes.
    const Vector* panel = reinterpret_cast<const Vector*>(block.panel);
    Vector* results = reinterpret_cast<Vector*>(block.sums + row * kSumsWidth);
    // NOLINTEND(modernize-use-auto)

    typename Dot::Sum sums[kHeight * kVectors] = {};
    const uint32_t* words = rows + terms;
    const Vector* columns = panel + terms * kVectors;
#pragma GCC unroll 2
    for (const Vector* end = columns + block.words * kVectors; columns < end;
         columns += kVectors, words += Dot::kPlanes) {
#pragma GCC unroll 32
      for (int i = 0; i < kHeight * kVectors; ++i) {
        sums[i] = Dot::Add(sums[i], words + i / kVectors * stride, columns[i % kVectors]);
      }
    }

#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kVectors; ++i) {
      const int r = i / kVectors, v = i % kVectors;
      Vector total = Dot::Total(sums[i]);
      if (terms > 0) total += rows[r * stride] * panel[v];
      if (terms > 1) total += rows[r * stride + 1] * panel[kVectors + v];
      results[r * (kSumsWidth / kLanes) + v] = total;
    }
  }
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_WORDS_TILES_LOOP_H_
