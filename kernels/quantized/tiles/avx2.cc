#include <immintrin.h>

#include "kernels/quantized/tiles/depthwise_3x3.h"
#include "kernels/quantized/tiles/loop.h"

namespace ragtime::kernels {
namespace {

// This is assembly because the compiler would add the products to each other first, run out of
// registers, and move the sums between those that it has.
[[gnu::always_inline]] inline void AddInPlace(auto& sum, __m256i products) {
  asm("vpaddd %1, %0, %0" : "+x"(sum) : "x"(products));
}

// This tile takes any weights, by widening both sides to INT16.
struct Shorts : TileLoop<Shorts, 8, 6, 2> {
  static Sum Add(Sum sum, Vector x, Vector w) {
    AddInPlace(sum, _mm256_madd_epi16(reinterpret_cast<__m256i>(x), reinterpret_cast<__m256i>(w)));
    return sum;
  }
  static __m256i AddWords(__m256i sums, __m256i x, __m256i w) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(x, w));
  }
};

// This tile multiplies bytes, as spills.h describes.
struct Bytes : TileLoop<Bytes, 8, 4, 2> {
  static constexpr int kRun = 2;
  static constexpr auto kOnes = __m256i{} + 0x0001'0001'0001'0001;

  static __m256i Products(const uint32_t* x, const Vector& w) {
    return _mm256_maddubs_epi16(reinterpret_cast<__m256i>(Broadcast(*x)),
                                reinterpret_cast<__m256i>(w));
  }
  static __m256i Widen(__m256i shorts) { return _mm256_madd_epi16(shorts, kOnes); }

  template <int kHeight, int kWidth>
  [[gnu::always_inline]] static void Step(auto* sums, const uint32_t* words, int64_t stride,
                                          const Vector* lines) {
    const Vector w[] = {lines[0], lines[1], lines[2], lines[3]};
#pragma GCC unroll 4
    for (int row = 0; row < kHeight; ++row, words += stride, sums += kWidth) {
      if constexpr (kWidth == 1) {
        AddInPlace(sums[0],
                   Widen(_mm256_add_epi16(Products(words, w[0]), Products(words + 1, w[2]))));
      } else {
        // The sums, the weights and these four take all the registers.
        __m256i a, b, c, d;
        asm("vpbroadcastd %[x0], %[b]\n"
            "vpbroadcastd %[x1], %[d]\n"
            "vpmaddubsw %[w0], %[b], %[a]\n"
            "vpmaddubsw %[w2], %[d], %[c]\n"
            "vpmaddubsw %[w1], %[b], %[b]\n"
            "vpmaddubsw %[w3], %[d], %[d]\n"
            "vpaddw %[c], %[a], %[a]\n"
            "vpaddw %[d], %[b], %[b]\n"
            "vpmaddwd %[ones], %[a], %[a]\n"
            "vpmaddwd %[ones], %[b], %[b]\n"
            "vpaddd %[a], %[left], %[left]\n"
            "vpaddd %[b], %[right], %[right]"
            : [left] "+x"(sums[0]), [right] "+x"(sums[1]), [a] "=&x"(a), [b] "=&x"(b), [c] "=&x"(c),
              [d] "=&x"(d)
            : [x0] "m"(words[0]), [x1] "m"(words[1]), [w0] "x"(w[0]), [w1] "x"(w[1]),
              [w2] "x"(w[2]), [w3] "x"(w[3]), [ones] "m"(kOnes));
      }
    }
  }

  template <int kHeight, int kWidth>
  [[gnu::always_inline]] static void Finish(auto* sums, const TileArgs& block,
                                            const uint32_t* list) {
#pragma GCC unroll 2
    for (int v = 0; v < kWidth; ++v, list += block.spill_list_size) {
      for (const uint32_t *spill = list + 1, *end = spill + int64_t{list[0]} * kSpillSize;
           spill < end; spill += kSpillSize) {
        const Vector w = *reinterpret_cast<const Vector*>(spill + 1);
#pragma GCC unroll 4
        for (int row = 0; row < kHeight; ++row) {
          const uint32_t* x = block.rows.words + row * block.rows.stride + spill[0];
          AddInPlace(sums[row * kWidth + v], Widen(Products(x, w)));
        }
      }
    }
  }
};

const GemmTile kAvx2Bytes = {.name = "int8 (avx2)",
                             .encoding = Encoding::kUint8,
                             .panel = Bytes::kPanel,
                             .multiply = Bytes::Multiply,
                             .column_step = Bytes::kColumnStep,
                             .layout = PanelLayout::kSpills};

}  // namespace

const GemmTile kAvx2Shorts = {.name = "int8 (avx2, widened)",
                              .encoding = Encoding::kInt16,
                              .panel = Shorts::kPanel,
                              .multiply = Shorts::Multiply,
                              .column_step = Shorts::kColumnStep,
                              .depthwise = Depthwise3x3<Shorts, 2>::Run,
                              .for_small_weights = &kAvx2Bytes};

}  // namespace ragtime::kernels
