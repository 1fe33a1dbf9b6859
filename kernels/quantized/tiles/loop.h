// The GEMM loop that every tile wraps around its dot product instruction.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_LOOP_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_LOOP_H_

#include "kernels/quantized/tiles/outputs.h"

namespace ragtime::kernels {

// A tile holds up to kRows by kVectors vectors of sums, each with kLanes lanes. A tile's file
// derives a class from this one in an unnamed namespace, and gives it
//   static Sum Add(Sum sum, Vector row_words, Vector column_words);
// That class may also replace Run, and any of the members before Multiply.
template <typename Dot, int kLanes, int kRows, int kVectors>
struct TileLoop : TileOutputs<Dot, kLanes> {
  using Outputs = TileOutputs<Dot, kLanes>;
  using typename Outputs::Vector;
  typedef uint32_t Sum __attribute__((vector_size(4 * kLanes)));  // NOLINT(modernize-use-using)
  static constexpr Element kElement = Element::kInt8;
  static constexpr int kPanel = kLanes * kVectors;
  static constexpr int kColumnStep = kPanel <= 8 || kLanes == 8 ? 8 : 16;
  static constexpr int kRun = 1;     // A step takes this many words along k.
  static constexpr int kPlanes = 1;  // A row has this many words for each word of a column.
  // A vector of sums belongs to this many rows.
  static constexpr int kRowsOfSum = 1;

  static Vector Broadcast(uint32_t word) { return Vector{} + word; }

  // Adds one step along k to the sums, which lie row after row.
  template <int kHeight, int kWidth>
  [[gnu::always_inline]] static void Step(auto* sums, const uint32_t* words, int64_t stride,
                                          const Vector* lines) {
#pragma GCC unroll 32
    for (int i = 0; i < kHeight * kWidth; ++i)
      sums[i] = Dot::Add(sums[i], Dot::Row(words + i / kWidth * stride), lines[i % kWidth]);
  }
  static Vector Row(const uint32_t* word) { return Broadcast(*word); }

  // Adds whatever the panel has after its lines.
  template <int kHeight, int kWidth>
  static void Finish(auto* /*sums*/, const TileArgs& /*block*/, const uint32_t* /*rest*/) {}

  // Returns the INT32 or FP32 sums of one row and one vector of columns.
  template <int kWidth>
  static Vector Total(const auto* sums, int row, int v) {
    return reinterpret_cast<Vector>(sums[row * kWidth + v]);
  }

  // Tiles are only as wide as they must be.
  template <int kWidth = kVectors>
  static void Multiply(const TileArgs& block) {
    constexpr int kNarrower = kWidth - kColumnStep / kLanes;
    if constexpr (kNarrower > 0) {
      if (block.columns <= int64_t{kNarrower} * kLanes) {
        Multiply<kNarrower>(block);
        return;
      }
    }
    const TileEpilogue* epilogue = block.epilogue;
    if constexpr (Dot::kElement == Element::kInt8) {
      if (epilogue != nullptr && epilogue->bytes != nullptr) {
        Dot::template Run<kWidth, typename Outputs::ToInt8>(block, *epilogue);
        return;
      }
    }
    if constexpr (Dot::kElement != Element::kBinary) {
      if (epilogue != nullptr && epilogue->residual != nullptr) {
        Dot::template Run<kWidth, typename Outputs::template ToFloats<true>>(block, *epilogue);
        return;
      }
      if (epilogue != nullptr) {
        Dot::template Run<kWidth, typename Outputs::template ToFloats<false>>(block, *epilogue);
        return;
      }
    }
    Dot::template Run<kWidth, typename Outputs::ToSums>(block, block.sums, kSumsWidth);
  }

  // A tile with few rows cannot hide the latency of its sums, so all tiles get about the same
  // height.
  template <int kWidth, typename Output>
  [[gnu::noinline]] static void Run(const TileArgs& block, const auto&... output) {
    const int64_t tiles = (block.rows.count + kRows - 1) / kRows;
    const int64_t low = block.rows.count / tiles, tall = block.rows.count % tiles;
    Strip<kWidth, Output> strip(block, Output{output...}, tiles);
    for (int64_t tile = 0; tile < tiles; ++tile)
      strip.template Tile<kRows>(low + (tile < tall ? 1 : 0));
  }

  // Returns the products of a row's zero point terms with those of one vector of columns.
  [[gnu::always_inline]] static Vector Terms(const TileArgs& block, int64_t row, int v) {
    const uint32_t* terms = block.rows.zero_point_terms + row * block.rows.terms_stride;
    Vector total = {};
    if (block.zero_point_terms > 0)
      total = terms[0] * reinterpret_cast<const Vector*>(block.panel)[v];
    if (block.zero_point_terms > 1)
      total += terms[1] * reinterpret_cast<const Vector*>(block.panel)[kVectors + v];
    return total;
  }

 private:
  // The state that the tiles share as they go down a block's rows.
  template <int kWidth, typename Output>
  class Strip {
   public:
    [[gnu::always_inline]] Strip(const TileArgs& block, const Output& output, int64_t tiles)
        : block_(block), output_(output), pace_((kPanel * Dot::kRun + tiles - 1) / tiles) {
#pragma GCC unroll 4
      for (int v = 0; v < kWidth && Dot::kElement != Element::kBf16; ++v) {
        shared_[v] =
            output_.Offset(v) + (block.rows.terms_stride == 0 ? Terms(block, 0, v) : Vector{});
      }
    }

    template <int kHeight>
    [[gnu::always_inline]] void Tile(int64_t height) {
      if constexpr (kHeight > 1) {
        if (height < kHeight) {
          Tile<kHeight - 1>(height);
          return;
        }
      }
      constexpr int kSums =
          (kHeight + Dot::kRowsOfSum - 1) / Dot::kRowsOfSum * Dot::kRowsOfSum * kWidth;
      EncodedRows& rows = block_.rows;
      for (int row = 0; row < kHeight; ++row) output_.PrefetchRow(row, kWidth * kLanes);
      const uint32_t* words = rows.words;
      // NOLINTNEXTLINE(modernize-use-auto): GCC would deduce the type without its attributes.
      const Vector* lines =
          reinterpret_cast<const Vector*>(block_.panel) + block_.zero_point_terms * kVectors;

      // Sums that are plain INT32 vectors can start from `shared_`, which saves an addition that
      // matters when k is small.
      constexpr bool kStartsShared = Dot::kElement == Element::kInt8 && Dot::kRowsOfSum == 1 &&
                                     sizeof(typename Dot::Sum) == sizeof(Vector);
      typename Dot::Sum sums[kSums] = {};
      if constexpr (kStartsShared) {
#pragma GCC unroll 32
        for (int i = 0; i < kSums; ++i) sums[i] = shared_[i % kWidth];
      }
      const Vector* last = lines + block_.words * kVectors;
      // GCC's own unrolling would leave copies of the sums in the loop.
      constexpr int64_t kLines = kVectors * Dot::kRun, kWords = Dot::kPlanes * Dot::kRun;
      const int64_t stride = rows.stride;
      for (; lines + kLines < last; lines += 2 * kLines, words += 2 * kWords) {
        __builtin_prefetch(block_.next += pace_, 0, 2);
        Dot::template Step<kHeight, kWidth>(sums, words, stride, lines);
        __builtin_prefetch(block_.next += pace_, 0, 2);
        Dot::template Step<kHeight, kWidth>(sums, words + kWords, stride, lines + kLines);
      }
      if (lines < last) Dot::template Step<kHeight, kWidth>(sums, words, stride, lines);
      Dot::template Finish<kHeight, kWidth>(sums, block_, reinterpret_cast<const uint32_t*>(last));

      Vector totals[kHeight * kWidth];
#pragma GCC unroll 32
      for (int i = 0; i < kHeight * kWidth; ++i) {
        totals[i] = Dot::template Total<kWidth>(sums, i / kWidth, i % kWidth) +
                    (kStartsShared ? Vector{} : shared_[i % kWidth]);
      }
      if (Dot::kElement != Element::kBf16 && rows.terms_stride != 0) {
#pragma GCC unroll 32
        for (int i = 0; i < kHeight * kWidth; ++i)
          totals[i] += Terms(block_, i / kWidth, i % kWidth);
      }
#pragma GCC unroll 8
      for (int row = 0; row < kHeight; ++row)
        output_.template StoreRow<kWidth>(totals + row * kWidth);
      rows.zero_point_terms += kHeight * rows.terms_stride;
      rows.words += kHeight * rows.stride;
    }

   private:
    TileArgs block_;
    Output output_;
    // Each prefetch advances by this much, so that all the tiles together cover the next panel.
    const int64_t pace_;
    Vector shared_[kWidth] = {};  // The offsets and zero point terms that every row adds.
  };
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_LOOP_H_
