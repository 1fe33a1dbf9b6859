// The 3x3 int8 depthwise kernel for VNNI. The three bytes of one column of a window make a word, so
// that one dot product covers three taps. At a stride of 1, each word serves three windows. As in
// loop.h, no inline function here may be shared between files.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_VNNI_DEPTHWISE_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_VNNI_DEPTHWISE_H_

#include <immintrin.h>

#include "kernels/quantized/tile.h"

namespace ragtime::kernels {

// Computes the windows of 32 channels at a time. `Dot` must have
//   static __m256i Add256(__m256i sums, __m256i unsigned_bytes, __m256i signed_bytes);
template <typename Dot>
class VnniDepthwise {
 public:
  static void Run(const DepthwiseTileArgs& problem) {
    for (int64_t first = 0; first < problem.channels; first += kDepthwiseTileChannels) {
      // The last group of channels overlaps the one before it.
      const int64_t last = problem.channels - kDepthwiseTileChannels;
      const VnniDepthwise group(problem, first < last ? first : last);
      for (int64_t line = 0; line < problem.lines; ++line) {
        if (problem.stride_x == 1) {
          group.template Line<1>(line);
        } else {
          group.template Line<2>(line);
        }
      }
    }
  }

 private:
  // Holds 32 bits for each channel, in the order that unpacking gives and that packing undoes. Part
  // i has channels 4i to 4i + 3, and the four channels that are 16 further on.
  struct Words {
    __m256i a, b, c, d;
  };

  VnniDepthwise(const DepthwiseTileArgs& problem, int64_t channel)
      : problem_(problem), channel_(channel) {
    const TileEpilogue& epilogue = problem.epilogue;
    const auto weights = [&](int row, int part) {
      return _mm256_cvtps_epi32(Part(problem.weights + row * problem.channels, part));
    };
    for (int kx = 0; kx < 3; ++kx) {
      taps_[kx] = Each([&](int part) {
        __m256i word = _mm256_setzero_si256();
        for (int ky = 0; ky < 3; ++ky)
          word |=
              _mm256_slli_epi32(weights(1 + 3 * ky + kx, part) & _mm256_set1_epi32(0xff), 8 * ky);
        return word;
      });
    }
    start_ = Each([&](int part) {
      return _mm256_sub_epi32(
          _mm256_castps_si256(Part(reinterpret_cast<const float*>(epilogue.offsets), part)),
          _mm256_mullo_epi32(weights(0, part), _mm256_set1_epi32(problem.zero)));
    });
    for (int part = 0; part < 4; ++part) {
      scales_[part] = Part(epilogue.scales, part);
      biases_[part] = Part(epilogue.biases, part);
    }
  }

  __m256 Part(const float* values, int part) const {
    const float* first = values + channel_ + int64_t{4} * part;
    return _mm256_loadu2_m128(first + 16, first);
  }

  template <typename Make>
  [[gnu::always_inline]] static Words Each(const Make& make) {
    return {make(0), make(1), make(2), make(3)};
  }

  [[gnu::always_inline]] static Words Add(const Words& sums, const Words& x, const Words& w) {
    return {Dot::Add256(sums.a, x.a, w.a), Dot::Add256(sums.b, x.b, w.b),
            Dot::Add256(sums.c, x.c, w.c), Dot::Add256(sums.d, x.d, w.d)};
  }

  template <int kStride>
  void Line(int64_t line) const {
    const DepthwiseTileArgs p = problem_;
    const __m256i flip = _mm256_set1_epi8(static_cast<char>(p.flip));
    const __m256i zero = _mm256_set1_epi8(static_cast<char>(p.zero));
    const __m256i padding = zero ^ flip;
    const uint8_t* lines[3];
    int64_t steps[3];
    for (int ky = 0; ky < 3; ++ky) {
      const int64_t y = p.top + line * p.stride_y + ky;
      const bool inside = y >= 0 && y < p.height;
      lines[ky] = inside ? p.input + y * p.width * p.channels + channel_
                         : reinterpret_cast<const uint8_t*>(&padding);
      steps[ky] = inside ? p.channels : 0;
    }
    const auto column = [&](int64_t x) __attribute__((always_inline))->Words {
      if (x < 0 || x >= p.width) return {zero, zero, zero, zero};
      const auto load = [&](int ky) {
        return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(lines[ky] + x * steps[ky])) ^
               flip;
      };
      const __m256i top = load(0), middle = load(1), bottom = load(2);
      const __m256i low = _mm256_unpacklo_epi8(top, middle),
                    high = _mm256_unpackhi_epi8(top, middle);
      const __m256i low_end = _mm256_unpacklo_epi8(bottom, bottom),
                    high_end = _mm256_unpackhi_epi8(bottom, bottom);
      return {_mm256_unpacklo_epi16(low, low_end), _mm256_unpackhi_epi16(low, low_end),
              _mm256_unpacklo_epi16(high, high_end), _mm256_unpackhi_epi16(high, high_end)};
    };

    // Each result is packed as its distance from the lower bound, so saturating at 0 applies that
    // bound.
    const __m256 high = _mm256_set1_ps(p.epilogue.high);
    const int lowest = _mm_cvtss_si32(
        _mm_set_ss(p.epilogue.low < p.epilogue.high ? p.epilogue.low : p.epilogue.high));
    const __m256i down = _mm256_set1_epi16(static_cast<int16_t>(lowest));
    const __m256i up = _mm256_set1_epi8(static_cast<char>(lowest + p.epilogue.zero));
    const auto round = [&](__m256i sums, int part) {
      return _mm256_cvtps_epi32(
          _mm256_min_ps(high, _mm256_cvtepi32_ps(sums) * scales_[part] + biases_[part]));
    };
    const auto bytes = [&](const Words& sums) __attribute__((always_inline)) {
      const __m256i first =
          _mm256_subs_epi16(_mm256_packs_epi32(round(sums.a, 0), round(sums.b, 1)), down);
      const __m256i second =
          _mm256_subs_epi16(_mm256_packs_epi32(round(sums.c, 2), round(sums.d, 3)), down);
      return _mm256_add_epi8(_mm256_packus_epi16(first, second), up);
    };

    const Words left = taps_[0], centre = taps_[1], right = taps_[2];
    uint8_t* to = p.epilogue.bytes + line * p.pixels * p.channels + channel_;
    Words begun = Add(start_, column(p.left), left);  // This window has had one column so far.
    Words nearly = begun;                             // This window has had two.
    for (int64_t x = p.left + 1, end = x + kStride * p.pixels; x < end;
         x += kStride, to += p.channels) {
      if (kStride == 2 || x == p.left + 1) {
        const Words words = column(x);
        nearly = Add(begun, words, centre);
        if (kStride == 1) begun = Add(start_, words, left);
      }
      const Words words = column(x + 1);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), bytes(Add(nearly, words, right)));
      if (kStride == 1) nearly = Add(begun, words, centre);
      begun = Add(start_, words, left);
    }
  }

  const DepthwiseTileArgs& problem_;
  const int64_t channel_;
  Words taps_[3];  // There is one for each column of the window.
  Words start_;
  __m256 scales_[4], biases_[4];
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_VNNI_DEPTHWISE_H_
