// The instructions that have the same meaning for AVX2's registers and for AVX-512's. Each of them
// works within lanes of 16 bytes. `Dot` is there only for the reason that outputs.h gives.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_X86_REGISTERS_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_X86_REGISTERS_H_

#include <immintrin.h>

#include <cstdint>

namespace ragtime::kernels {

template <typename Dot, int kBytes>
struct Registers;

template <typename Dot>
struct Registers<Dot, 32> {
  using Integers = __m256i;
  using Floats = __m256;

  static Integers Bytes(int value) { return _mm256_set1_epi8(static_cast<char>(value)); }
  static Integers Shorts(int value) { return _mm256_set1_epi16(static_cast<int16_t>(value)); }
  static Floats Broadcast(float value) { return _mm256_set1_ps(value); }
  // Lane i gets the four floats from `first + 16 * i` on.
  static Floats LoadQuarters(const float* first) { return _mm256_loadu2_m128(first + 16, first); }

  static Integers Zip(Integers a, Integers b, int half) {
    return half == 0 ? _mm256_unpacklo_epi8(a, b) : _mm256_unpackhi_epi8(a, b);
  }
  static Floats ToFloats(Integers x) { return _mm256_cvtepi32_ps(x); }
  static Integers CapAndRound(Floats high, Floats x) {
    return _mm256_cvtps_epi32(_mm256_min_ps(high, x));
  }
  // These two saturate.
  static Integers ToShortsMinus(Integers a, Integers b, Integers subtrahend) {
    return _mm256_subs_epi16(_mm256_packs_epi32(a, b), subtrahend);
  }
  static Integers ToBytesPlus(Integers a, Integers b, Integers addend) {
    return _mm256_add_epi8(_mm256_packus_epi16(a, b), addend);
  }
};

#if defined(__AVX512BW__)
template <typename Dot>
struct Registers<Dot, 64> {
  using Integers = __m512i;
  using Floats = __m512;

  static Integers Bytes(int value) { return _mm512_set1_epi8(static_cast<char>(value)); }
  static Integers Shorts(int value) { return _mm512_set1_epi16(static_cast<int16_t>(value)); }
  static Floats Broadcast(float value) { return _mm512_set1_ps(value); }
  static Floats LoadQuarters(const float* first) {
    Floats x = _mm512_castps256_ps512(_mm256_loadu2_m128(first + 16, first));
    x = _mm512_insertf32x4(x, _mm_loadu_ps(first + 32), 2);
    return _mm512_insertf32x4(x, _mm_loadu_ps(first + 48), 3);
  }

  static Integers Zip(Integers a, Integers b, int half) {
    return half == 0 ? _mm512_unpacklo_epi8(a, b) : _mm512_unpackhi_epi8(a, b);
  }
  static Floats ToFloats(Integers x) { return _mm512_cvtepi32_ps(x); }
  static Integers CapAndRound(Floats high, Floats x) {
    return _mm512_cvtps_epi32(_mm512_min_ps(high, x));
  }
  static Integers ToShortsMinus(Integers a, Integers b, Integers subtrahend) {
    return _mm512_subs_epi16(_mm512_packs_epi32(a, b), subtrahend);
  }
  static Integers ToBytesPlus(Integers a, Integers b, Integers addend) {
    return _mm512_add_epi8(_mm512_packus_epi16(a, b), addend);
  }
};
#endif

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_X86_REGISTERS_H_
