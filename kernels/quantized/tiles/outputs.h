// A tile's vectors, and the ways in which it stores its sums.
//
// Each file of this folder is compiled for its own instruction set, so it must call no inline
// function that the linker could share with another file. That is why everything in these headers
// is a template of `Dot`, a class in that file's unnamed namespace.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_OUTPUTS_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_OUTPUTS_H_

#if defined(__aarch64__)
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#include "kernels/quantized/tile.h"

namespace ragtime::kernels {

// An output takes one row after another. StoreRow gets a row's kWidth vectors of sums, which must
// include Offset. Each output keeps a copy of its parameters, so that the compiler knows that no
// store changes them.
template <typename Dot, int kLanes>
struct TileOutputs {
  // NOLINTBEGIN(modernize-use-using): an alias would lose the attributes.
  typedef uint32_t Vector __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  typedef int32_t Integers __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  typedef float Floats __attribute__((vector_size(4 * kLanes), aligned(4), may_alias));
  // NOLINTEND(modernize-use-using)

  struct ToSums {
    static Vector Offset(int /*v*/) { return Vector{}; }
    void PrefetchRow(int /*row*/, int /*width*/) const {}
    template <int kWidth>
    [[gnu::always_inline]] void StoreRow(const Vector* totals) {
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v) reinterpret_cast<Vector*>(sums)[v] = totals[v];
      sums += stride;
    }

    int32_t* sums;
    int64_t stride;
  };

  struct Scaled : TileEpilogue {
    explicit Scaled(const TileEpilogue& epilogue) : TileEpilogue(epilogue) {}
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
    using Scaled::Scaled, Scaled::floats, Scaled::residual, Scaled::stride, Scaled::row_scales;
    // Rows of the output lie far apart, and are seldom in the cache.
    void PrefetchRow(int row, int width) const {
      for (int i = 0; i < width; i += 16) {
        __builtin_prefetch(floats + row * stride + i);
        if (kHasResidual) __builtin_prefetch(residual + row * stride + i);
      }
    }
    template <int kWidth>
    [[gnu::always_inline]] void StoreRow(const Vector* totals) {
      const float row_scale = *row_scales++;
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v) {
        Floats x = this->Value(totals[v]) * (row_scale * this->Scale(v)) + this->Bias(v);
        if (kHasResidual) x += reinterpret_cast<const Floats*>(residual)[v];
        reinterpret_cast<Floats*>(floats)[v] = Clip(x, this->low, this->high);
      }
      floats += stride;
      if (kHasResidual) residual += stride;
    }
  };

  // On x86, saturating packs narrow two vectors at once. They also apply the lower bound for free,
  // since each result is packed as its distance from that bound.
  class ToInt8 : public Scaled {
   public:
    explicit ToInt8(const TileEpilogue& epilogue) : Scaled(epilogue) {
      const float bound = this->low < this->high ? this->low : this->high;
      const auto lowest = static_cast<int>(bound + kRounder - kRounder);
      down_ = Shorts{} + static_cast<int16_t>(lowest);
      up_ = Bytes{} + static_cast<uint8_t>(lowest + this->zero);
    }
    void PrefetchRow(int /*row*/, int /*width*/) const {}
    template <int kWidth>
    [[gnu::always_inline]] void StoreRow(const Vector* totals) {
#pragma GCC unroll 2
      for (int v = 0; v < kWidth; v += 2) {
        const bool is_pair = v + 1 < kWidth;
        const Integers first = Round(v, totals[v]);
        const auto pair = Narrow(first, is_pair ? Round(v + 1, totals[v + 1]) : first);
        __builtin_memcpy(this->bytes + int64_t{v} * kLanes, &pair, is_pair ? 2 * kLanes : kLanes);
      }
      this->bytes += this->stride;
    }

   private:
    // NOLINTBEGIN(modernize-use-using)
    typedef int16_t Shorts __attribute__((vector_size(4 * kLanes)));
    typedef uint8_t Bytes __attribute__((vector_size(kLanes == 16 ? 32 : 16)));
    // NOLINTEND(modernize-use-using)
    static constexpr float kRounder = 0x1.8p23F;  // Adding it rounds to an integer.

    // Applies the upper bound, and rounds half to even. A very negative value saturates.
    Integers Round(int v, Vector total) const {
      const auto x = this->Value(total) * this->Scale(v) + this->Bias(v);
#if defined(__AVX512BW__)
      const __m512i rounded = _mm512_cvtps_epi32(_mm512_min_ps(_mm512_set1_ps(this->high), x));
#elif defined(__AVX2__)
      const __m256i rounded = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(this->high), x));
#elif defined(__SSE2__)
      const __m128i rounded = _mm_cvtps_epi32(_mm_min_ps(_mm_set1_ps(this->high), x));
#else
      const int32x4_t rounded = vcvtnq_s32_f32(vminq_f32(vdupq_n_f32(this->high), x));
#endif
      return reinterpret_cast<Integers>(rounded);
    }

    // Returns the bytes of both vectors, in order.
    Bytes Narrow(Integers first, Integers second) const {
#if defined(__AVX512BW__)
      const __m512i shorts = _mm512_subs_epi16(
          _mm512_packs_epi32(reinterpret_cast<__m512i>(first), reinterpret_cast<__m512i>(second)),
          reinterpret_cast<__m512i>(down_));
      const __m256i narrowed = _mm512_castsi512_si256(_mm512_permutexvar_epi32(
          _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 0, 0, 0, 0, 0, 0, 0, 0),
          _mm512_packus_epi16(shorts, shorts)));
#elif defined(__AVX2__)
      const __m256i shorts = _mm256_subs_epi16(
          _mm256_packs_epi32(reinterpret_cast<__m256i>(first), reinterpret_cast<__m256i>(second)),
          reinterpret_cast<__m256i>(down_));
      const __m128i narrowed = _mm_shuffle_epi32(
          _mm_packus_epi16(_mm256_castsi256_si128(shorts), _mm256_extracti128_si256(shorts, 1)),
          _MM_SHUFFLE(3, 1, 2, 0));
#elif defined(__SSE2__)
      const __m128i shorts = _mm_subs_epi16(
          _mm_packs_epi32(reinterpret_cast<__m128i>(first), reinterpret_cast<__m128i>(second)),
          reinterpret_cast<__m128i>(down_));
      const __m128i narrowed = _mm_packus_epi16(shorts, shorts);
#else
      const int16x8_t shorts =
          vqsubq_s16(vqmovn_high_s32(vqmovn_s32(reinterpret_cast<int32x4_t>(first)),
                                     reinterpret_cast<int32x4_t>(second)),
                     reinterpret_cast<int16x8_t>(down_));
      const uint8x16_t narrowed = vcombine_u8(vqmovun_s16(shorts), vdup_n_u8(0));
#endif
      return reinterpret_cast<Bytes>(narrowed) + up_;
    }

    Shorts down_;
    Bytes up_;
  };

 private:
  // GCC converts only those vectors whose type it has deduced.
  static Floats AsFloats(auto integers) { return __builtin_convertvector(integers, Floats); }

  // A NaN stays. x86's own maximum and minimum give their second operand in that case.
  static Floats Clip(auto x, float low, float high) {
#if defined(__AVX2__) && !defined(__AVX512BW__)
    return _mm256_min_ps(_mm256_set1_ps(high), _mm256_max_ps(_mm256_set1_ps(low), x));
#else
    x = x < low ? low : x;
    return x > high ? high : x;
#endif
  }
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_OUTPUTS_H_
