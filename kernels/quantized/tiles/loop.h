// The loop that every tile wraps around its dot product instruction. Each file that includes this
// is compiled for its own instruction set, so it must call no inline function that the linker could
// share with another file.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_LOOP_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_LOOP_H_

#if defined(__aarch64__)
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#include "kernels/quantized/tile.h"

namespace ragtime::kernels {

// A tile holds up to kRows by kVectors vectors of sums, each with kLanes lanes. A tile's file
// derives a class from this one in an unnamed namespace, and gives it
//   static Sum Add(Sum sum, const uint32_t* row_word, Vector column_words);
template <typename Dot, int kLanes, int kRows, int kVectors>
struct TileLoop {
  // NOLINTBEGIN(modernize-use-using): an alias would lose the attributes.
  typedef uint32_t Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  typedef int32_t Integers __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  // NOLINTEND(modernize-use-using)
  using Sum = Vector;
  static constexpr Element kElement = Element::kInt8;
  static constexpr int kPlanes = 1;  // A row has this many words for each word of a column.
  static constexpr int kPanel = kLanes * kVectors;

  static Vector Total(Vector sum) { return sum; }
  static Vector Broadcast(uint32_t word) { return Vector{} + word; }
  // GCC converts only those vectors whose type it has deduced.
  static Floats AsFloats(auto integers) { return __builtin_convertvector(integers, Floats); }

  // Tiles are only as wide as they must be, in steps of kEpilogueColumns.
  template <int kWidth = kVectors>
  static void Multiply(const TileArgs& block) {
    constexpr int kNarrower = kWidth - kEpilogueColumns / kLanes;
    if constexpr (kNarrower > 0) {
      if (block.columns <= int64_t{kNarrower} * kLanes) {
        Multiply<kNarrower>(block);
        return;
      }
    }
    const TileEpilogue* epilogue = block.epilogue;
    if constexpr (Dot::kElement == Element::kInt8) {
      if (epilogue != nullptr && epilogue->bytes != nullptr) {
#if defined(__AVX512BW__)
        if constexpr (kWidth % 2 == 0) {
          Strip<kWidth, ToInt8Pairs>::Run(block);
          return;
        }
#endif
        Strip<kWidth, ToInt8>::Run(block);
        return;
      }
    }
    if constexpr (Dot::kElement != Element::kBinary) {
      if (epilogue != nullptr && epilogue->residual != nullptr) {
        Strip<kWidth, ToFloats<true>>::Run(block);
        return;
      }
      if (epilogue != nullptr) {
        Strip<kWidth, ToFloats<false>>::Run(block);
        return;
      }
    }
    Strip<kWidth, ToSums>::Run(block);
  }

 private:
  // GCC would narrow a vector lane by lane.
  static void StoreLowBytes(Vector words, uint8_t* to) {
#if defined(__AVX512F__)
    const __m128i bytes = _mm512_cvtepi32_epi8(reinterpret_cast<__m512i>(words));
#elif defined(__AVX2__)
    const auto low = reinterpret_cast<__m256i>(words & 0xff);
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    const __m128i bytes = _mm_packus_epi16(shorts, shorts);
#elif defined(__SSE2__)
    const auto low = reinterpret_cast<__m128i>(words & 0xff);
    const __m128i bytes = _mm_packus_epi16(_mm_packs_epi32(low, low), low);
#else
    const uint16x4_t shorts = vmovn_u32(reinterpret_cast<uint32x4_t>(words));
    const uint8x8_t bytes = vmovn_u16(vcombine_u16(shorts, shorts));
#endif
    __builtin_memcpy(to, &bytes, kLanes);
  }

  // The next classes are the ways to store a tile's results, one row after another. Each keeps a
  // copy of its parameters, so that the compiler knows that no store changes them.
  struct ToSums {
    static constexpr int kStep = 1;  // Each call of Store takes this many vectors.
    explicit ToSums(const TileArgs& block) : sums(block.sums) {}
    static Vector Offset(int /*v*/) { return Vector{}; }
    void PrefetchRow(int /*row*/, int /*width*/) const {}
    void Store(int v, Vector total) const { reinterpret_cast<Vector*>(sums)[v] = total; }
    void NextRow() { sums += kSumsWidth; }

    int32_t* sums;
  };

  struct Scaled : TileEpilogue {
    static constexpr int kStep = 1;
    explicit Scaled(const TileArgs& block) : TileEpilogue(*block.epilogue) {}
    Vector Offset(int v) const { return reinterpret_cast<const Vector*>(offsets)[v]; }
    Floats Scale(int v) const { return reinterpret_cast<const Floats*>(scales)[v]; }
    Floats Bias(int v) const { return reinterpret_cast<const Floats*>(biases)[v]; }
    static Floats Value(Vector total) {
      if constexpr (Dot::kElement == Element::kBf16) return reinterpret_cast<Floats>(total);
      return AsFloats(reinterpret_cast<Integers>(total));
    }
  };

  template <bool kHasResidual>
  struct ToFloats : Scaled {
    using Scaled::Scaled, Scaled::floats, Scaled::residual, Scaled::stride, Scaled::row_scales,
        Scaled::low, Scaled::high;
    // Rows of the output lie far apart, and are seldom in the cache.
    void PrefetchRow(int row, int width) const {
      for (int i = 0; i < width; i += 16) {
        __builtin_prefetch(floats + row * stride + i);
        if (kHasResidual) __builtin_prefetch(residual + row * stride + i);
      }
    }
    void Store(int v, Vector total) const {
      Floats x = this->Value(total) * (*row_scales * this->Scale(v)) + this->Bias(v);
      if (kHasResidual) x += reinterpret_cast<const Floats*>(residual)[v];
      x = x < low ? low : x;
      reinterpret_cast<Floats*>(floats)[v] = x > high ? high : x;
    }
    void NextRow() {
      floats += stride;
      if (kHasResidual) residual += stride;
      ++row_scales;
    }
  };

  struct ToInt8 : Scaled {
    using Scaled::Scaled, Scaled::bytes, Scaled::low, Scaled::high;
    void PrefetchRow(int /*row*/, int /*width*/) const {}
    void Store(int v, Vector total) const {
      constexpr float kRounder = 0x1.8p23F;  // Adding it leaves an integer in the low bits.
      Floats x = this->Value(total) * this->Scale(v) + this->Bias(v);
      x = x > low ? x : low;
      x = (x < high ? x : high) + kRounder;
      StoreLowBytes(reinterpret_cast<Vector>(x) + this->zero, bytes + int64_t{v} * kLanes);
    }
    void NextRow() { bytes += this->stride; }
  };

#if defined(__AVX512BW__)
  // Saturating packs narrow two vectors at once. They also apply the lower bound for free, since
  // each result is packed as its distance from that bound.
  struct ToInt8Pairs : ToInt8 {
    static constexpr int kStep = 2;
    explicit ToInt8Pairs(const TileArgs& block) : ToInt8(block) {
      const int lowest =
          _mm_cvtss_si32(_mm_set_ss(this->low < this->high ? this->low : this->high));
      down = _mm512_set1_epi16(static_cast<int16_t>(lowest));
      up = _mm256_set1_epi8(static_cast<char>(lowest + this->zero));
    }
    __m512i Round(int v, Vector total) const {
      const Floats x = this->Value(total) * this->Scale(v) + this->Bias(v);
      return _mm512_cvtps_epi32(_mm512_min_ps(_mm512_set1_ps(this->high), x));
    }
    void Store(int v, Vector first, Vector second) const {
      const __m512i shorts =
          _mm512_subs_epi16(_mm512_packs_epi32(Round(v, first), Round(v + 1, second)), down);
      const __m512i in_order = _mm512_permutexvar_epi32(
          _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0),
          _mm512_packus_epi16(shorts, shorts));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(this->bytes + int64_t{v} * kLanes),
                          _mm256_add_epi8(_mm512_castsi512_si256(in_order), up));
    }

    __m512i down;
    __m256i up;
  };
#endif

  // The state that the tiles share as they go down a block's rows.
  template <int kWidth, typename Output>
  class Strip {
   public:
    // A tile with few rows cannot hide the latency of its sums, so all tiles get about the same
    // height.
    [[gnu::noinline]] static void Run(const TileArgs& block) {
      const int64_t tiles = (block.rows.count + kRows - 1) / kRows;
      const int64_t low = block.rows.count / tiles, tall = block.rows.count % tiles;
      Strip strip(block, tiles);
      for (int64_t tile = 0; tile < tiles; ++tile)
        strip.template Tile<kRows>(low + (tile < tall ? 1 : 0));
    }

   private:
    Strip(const TileArgs& block, int64_t tiles)
        : block_(block), output_(block), pace_((kPanel + tiles - 1) / tiles) {
#pragma GCC unroll 4
      for (int v = 0; v < kWidth && Dot::kElement != Element::kBf16; ++v) {
        shared_[v] = output_.Offset(v) + (block.rows.terms_stride == 0 ? Terms(0, v) : Vector{});
      }
    }

    [[gnu::always_inline]] Vector Terms(int row, int v) const {
      const uint32_t* zero_point_terms =
          block_.rows.zero_point_terms + row * block_.rows.terms_stride;
      Vector total = {};
      if (block_.zero_point_terms > 0)
        total = zero_point_terms[0] * reinterpret_cast<const Vector*>(block_.panel)[v];
      if (block_.zero_point_terms > 1)
        total += zero_point_terms[1] * reinterpret_cast<const Vector*>(block_.panel)[kVectors + v];
      return total;
    }

    template <int kHeight>
    [[gnu::always_inline]] void Tile(int64_t height) {
      if constexpr (kHeight > 1) {
        if (height < kHeight) {
          Tile<kHeight - 1>(height);
          return;
        }
      }
      constexpr int kSums = kHeight * kWidth;
      EncodedRows& rows = block_.rows;
      for (int row = 0; row < kHeight; ++row) output_.PrefetchRow(row, kWidth * kLanes);
      const uint32_t* words = rows.words;
      // NOLINTNEXTLINE(modernize-use-auto): GCC would deduce the type without its attributes.
      const Vector* columns =
          reinterpret_cast<const Vector*>(block_.panel) + block_.zero_point_terms * kVectors;

      // Sums that are plain INT32 vectors can start from `shared_`, which saves an addition that
      // matters when k is small.
      constexpr bool kStartsShared =
          Dot::kElement == Element::kInt8 && sizeof(typename Dot::Sum) == sizeof(Vector);
      typename Dot::Sum sums[kSums] = {};
      if constexpr (kStartsShared) {
#pragma GCC unroll 32
        for (int i = 0; i < kSums; ++i) sums[i] = shared_[i % kWidth];
      }
#pragma GCC unroll 2
      for (const Vector* last = columns + block_.words * kVectors; columns < last;
           columns += kVectors, words += Dot::kPlanes) {
        __builtin_prefetch(block_.next += pace_, 0, 2);
#pragma GCC unroll 32
        for (int i = 0; i < kSums; ++i)
          sums[i] = Dot::Add(sums[i], words + i / kWidth * rows.stride, columns[i % kWidth]);
      }

      Vector totals[kSums];
#pragma GCC unroll 32
      for (int i = 0; i < kSums; ++i)
        totals[i] = Dot::Total(sums[i]) + (kStartsShared ? Vector{} : shared_[i % kWidth]);
      if (Dot::kElement != Element::kBf16 && rows.terms_stride != 0) {
#pragma GCC unroll 32
        for (int i = 0; i < kSums; ++i) totals[i] += Terms(i / kWidth, i % kWidth);
      }
#pragma GCC unroll 32
      for (int i = 0; i < kSums; i += Output::kStep) {
        if constexpr (Output::kStep == 2) {
          output_.Store(i % kWidth, totals[i], totals[i + 1]);
        } else {
          output_.Store(i % kWidth, totals[i]);
        }
        if ((i + Output::kStep) % kWidth == 0) output_.NextRow();
      }
      rows.zero_point_terms += kHeight * rows.terms_stride;
      rows.words += kHeight * rows.stride;
    }

    TileArgs block_;
    Output output_;
    // Each prefetch advances by this much, so that all the tiles together cover the next panel.
    const int64_t pace_;
    Vector shared_[kWidth] = {};  // The offsets and zero point terms that every row adds.
  };
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_LOOP_H_
