// x86's kernel for the commonest depthwise convolutions: 3x3 windows, with int8 outputs. It slides
// along a line of 32 channels, and its words never leave the registers.
//
// With VNNI, the three bytes of one column of a window make a word, so a window takes three dot
// products. Without it, a word has two values. The upper two of a column make one word, and the
// bottom one shares a word with its left neighbour, so a window takes five.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_3X3_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_3X3_H_

#include <immintrin.h>

#include "kernels/quantized/tiles/depthwise.h"

namespace ragtime::kernels {

// `Dot` is as for DepthwiseLoop, which takes the other convolutions. It must also have
//   static __m256i Add256(__m256i sums, __m256i input_words, __m256i weight_words);
template <typename Dot, int kTapsInWord>
class Depthwise3x3 {
 public:
  static void Run(const DepthwiseTileArgs& args) {
    const WindowAxis &y = args.y, &x = args.x;
    if (args.epilogue == nullptr || args.channels < kChannels || x.kernel != 3 || y.kernel != 3 ||
        x.dilation > 1 || y.dilation > 1 || x.stride > 2) {
      DepthwiseLoop<Dot, kTapsInWord>::Run(args);
      return;
    }
    for (int64_t first = 0; first < args.channels; first += kChannels) {
      // The last group of channels overlaps the one before it.
      const int64_t last = args.channels - kChannels;
      const Depthwise3x3 group(args, first < last ? first : last);
      for (int64_t line = args.begin; line < args.end; ++line) {
        if (x.stride == 1) {
          group.template Line<1>(line);
        } else {
          group.template Line<2>(line);
        }
      }
    }
  }

 private:
  static constexpr int kChannels = 32;
  // The words of the channels make four parts, in the order that unpacking gives and that packing
  // undoes. Part i has channels 4i to 4i + 3, and the four channels that are 16 further on.
  static constexpr int kParts = 4;
  static constexpr bool kWidens = kTapsInWord == 2;

  // The bytes of one column of a window, and the bottom ones of the column before it.
  struct Column {
    __m256i top, middle, bottom, previous;
  };

  struct Part {
    __m256i left, centre, right;               // The weights for the word of each column.
    __m256i bottom_left, bottom_centre_right;  // Those for the words of the bottom line.
    __m256i start;
    __m256 scales, biases;
  };

  Depthwise3x3(const DepthwiseTileArgs& args, int64_t channel) : args_(args), channel_(channel) {
    const TileEpilogue& epilogue = *args.epilogue;
    for (int i = 0; i < kParts; ++i) {
      const auto load = [&](const void* values) {
        const float* first = static_cast<const float*>(values) + channel + int64_t{4} * i;
        return _mm256_loadu2_m128(first + 16, first);
      };
      const auto weights = [&](int64_t row) {
        return _mm256_castps_si256(load(args.weights + row * args.stride));
      };
      Part& part = parts_[i];
      part.left = weights(1);
      part.centre = weights(1 + args.words);
      part.right = weights(1 + 2 * args.words);
      if constexpr (kWidens) {
        part.bottom_left = _mm256_slli_epi32(weights(2), 16);
        part.bottom_centre_right = weights(4) | _mm256_slli_epi32(weights(6), 16);
      }
      part.start = _mm256_sub_epi32(_mm256_castps_si256(load(epilogue.offsets)),
                                    _mm256_mullo_epi32(weights(0), _mm256_set1_epi32(args.zero)));
      part.scales = load(epilogue.scales);
      part.biases = load(epilogue.biases);
    }
  }

  [[gnu::always_inline]] static __m256i Zip(__m256i a, __m256i b, int half) {
    return half == 0 ? _mm256_unpacklo_epi8(a, b) : _mm256_unpackhi_epi8(a, b);
  }

  // Returns part `i` of the words that hold `a` and `b`, widened to 16 bits.
  [[gnu::always_inline]] static __m256i Widened(__m256i a, __m256i b, int i) {
    return Zip(Zip(a, b, i / 2), _mm256_setzero_si256(), i % 2);
  }
  [[gnu::always_inline]] static __m256i ColumnWords(const Column& x, int i) {
    if (kWidens) return Widened(x.top, x.middle, i);
    return Zip(Zip(x.top, x.bottom, i / 2), Zip(x.middle, x.bottom, i / 2), i % 2);
  }
  [[gnu::always_inline]] static __m256i AddBottom(__m256i sums, const Column& x, int i,
                                                  const __m256i& weights) {
    return kWidens ? Dot::Add256(sums, Widened(x.previous, x.bottom, i), weights) : sums;
  }

  // These add a window's left, centre and right column to the sums of part `i`.
  [[gnu::always_inline]] __m256i Begin(const Column& x, int i) const {
    const __m256i sums = Dot::Add256(parts_[i].start, ColumnWords(x, i), parts_[i].left);
    return AddBottom(sums, x, i, parts_[i].bottom_left);
  }
  [[gnu::always_inline]] __m256i Continue(__m256i sums, const Column& x, int i) const {
    return Dot::Add256(sums, ColumnWords(x, i), parts_[i].centre);
  }
  [[gnu::always_inline]] __m256i End(__m256i sums, const Column& x, int i) const {
    sums = Dot::Add256(sums, ColumnWords(x, i), parts_[i].right);
    return AddBottom(sums, x, i, parts_[i].bottom_centre_right);
  }

  template <int kStride>
  [[gnu::noinline]] void Line(int64_t line) const {
    const DepthwiseTileArgs p = args_;
    const TileEpilogue epilogue = *p.epilogue;
    const __m256i flip = _mm256_set1_epi8(static_cast<char>(p.flip));
    const __m256i zero = _mm256_set1_epi8(static_cast<char>(p.zero));
    const __m256i padding = zero ^ flip;
    const uint8_t* lines[3];
    int64_t steps[3];
#pragma GCC unroll 3
    for (int ky = 0; ky < 3; ++ky) {
      const int64_t y = line * p.y.stride - p.y.pad_begin + ky;
      const bool inside = y >= 0 && y < p.y.input;
      lines[ky] = inside ? p.input + y * p.x.input * p.channels + channel_
                         : reinterpret_cast<const uint8_t*>(&padding);
      steps[ky] = inside ? p.channels : 0;
    }
    Column column = {};
    int64_t x = -p.x.pad_begin;
    const auto next_column = [&]() __attribute__((always_inline)) {
      const auto load = [&](int ky) {
        return _mm256_loadu_si256(reinterpret_cast<const __m256i*>(lines[ky] + x * steps[ky])) ^
               flip;
      };
      if (x >= 0 && x < p.x.input) [[likely]] {
        column = {load(0), load(1), load(2), column.bottom};
      } else {
        column = {zero, zero, zero, column.bottom};
      }
      ++x;
    };

    // Each result is packed as its distance from the lower bound, so saturating at 0 applies that
    // bound.
    const __m256 high = _mm256_set1_ps(epilogue.high);
    const int lowest =
        _mm_cvtss_si32(_mm_set_ss(epilogue.low < epilogue.high ? epilogue.low : epilogue.high));
    const __m256i down = _mm256_set1_epi16(static_cast<int16_t>(lowest));
    const __m256i up = _mm256_set1_epi8(static_cast<char>(lowest + epilogue.zero));

    __m256i begun[kParts], continued[kParts];  // The windows that have had one column, and two.
    next_column();
#pragma GCC unroll 4
    for (int i = 0; i < kParts; ++i) begun[i] = Begin(column, i);
    uint8_t* to = epilogue.bytes + (line - p.begin) * p.x.output * p.channels + channel_;
    const auto add_centre = [&]() __attribute__((always_inline)) {
      next_column();
#pragma GCC unroll 4
      for (int i = 0; i < kParts; ++i) {
        continued[i] = Continue(begun[i], column, i);
        if (kStride == 1) begun[i] = Begin(column, i);
      }
    };
    if (kStride == 1) add_centre();
    for (const uint8_t* end = to + p.x.output * p.channels; to < end; to += p.channels) {
      if (kStride == 2) add_centre();
      next_column();
      __m256i results[kParts];
#pragma GCC unroll 4
      for (int i = 0; i < kParts; ++i) {
        const __m256 sums = _mm256_cvtepi32_ps(End(continued[i], column, i));
        results[i] =
            _mm256_cvtps_epi32(_mm256_min_ps(high, sums * parts_[i].scales + parts_[i].biases));
        if (i % 2 == 1)
          results[i] = _mm256_subs_epi16(_mm256_packs_epi32(results[i - 1], results[i]), down);
        if (kStride == 1) continued[i] = Continue(begun[i], column, i);
        begun[i] = Begin(column, i);
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                          _mm256_add_epi8(_mm256_packus_epi16(results[1], results[3]), up));
    }
  }

  const DepthwiseTileArgs& args_;
  const int64_t channel_;
  Part parts_[kParts];
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_3X3_H_
