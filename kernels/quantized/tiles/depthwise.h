// The depthwise convolution that every int8 tile wraps around its dot product instruction.
//
// The kernel takes 16 channels of a stretch of one output line at a time. It first interleaves the
// input lines, so that the taps in one column of a window share words, as the values along k do in
// a GEMM. Each word then serves all the windows that hold its column.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_H_

#include "kernels/quantized/tiles/outputs.h"

namespace ragtime::kernels {

// `Dot` is a TileLoop whose words hold kTapsInWord values.
template <typename Dot, int kTapsInWord>
class DepthwiseLoop {
 public:
  static void Run(const DepthwiseTileArgs& args) {
    for (int64_t line = args.begin; line < args.end; ++line) {
      for (int64_t pixel = 0; pixel < args.x.output; pixel += kDepthwisePixels) {
        const DepthwiseLoop stretch(args, line, pixel);
        for (int64_t channel = 0; channel < args.channels; channel += kDepthwiseChannels) {
          stretch.InterleaveWindows(channel);
          stretch.Convolve(channel);
        }
      }
    }
  }

 private:
  using Vector = typename Dot::Vector;
  using Bytes [[gnu::vector_size(kDepthwiseChannels)]] = uint8_t;
  static constexpr int kWidth = sizeof(uint32_t) * kDepthwiseChannels / sizeof(Vector);
  static constexpr int kSums = 8;  // This many vectors of sums hide the latency.

  // Some evenly spaced columns of the input, and their places among the columns of the scratch.
  struct Columns {
    int64_t first, step, count;
    int64_t place, place_step;
  };

  DepthwiseLoop(const DepthwiseTileArgs& args, int64_t line, int64_t pixel)
      : args_(args),
        top_(line * args.y.stride - args.y.pad_begin),
        left_(pixel * args.x.stride - args.x.pad_begin),
        pixels_(args.x.output - pixel < kDepthwisePixels ? args.x.output - pixel
                                                         : kDepthwisePixels),
        row_((line - args.begin) * args.x.output + pixel),
        windows_overlap_(args.x.dilation == 1 && args.x.stride <= args.x.kernel) {}

  // Windows that share no columns in order each get columns of their own.
  void InterleaveWindows(int64_t channel) const {
    const WindowAxis& x = args_.x;
    for (int64_t tap = 0; tap < (windows_overlap_ ? 1 : x.kernel); ++tap) {
      const Columns columns =
          windows_overlap_ ? Columns{left_, 1, (pixels_ - 1) * x.stride + x.kernel, 0, 1}
                           : Columns{left_ + tap * x.dilation, x.stride, pixels_, tap, x.kernel};
      for (int64_t word = 0; word < args_.words; ++word) {
        if (word * kTapsInWord + 1 == args_.y.kernel) {
          Interleave<1>(channel, word, columns);
        } else {
          Interleave<kTapsInWord>(channel, word, columns);
        }
      }
    }
  }

  // Writes one word of each of these columns, in which the first kTaps taps matter.
  template <int kTaps>
  [[gnu::always_inline]] void Interleave(int64_t channel, int64_t word, Columns columns) const {
    const int64_t channels = args_.channels, width = args_.x.input;
    const uint8_t flip = args_.flip;
    const Bytes padding = Bytes{} + static_cast<uint8_t>(args_.zero ^ flip);
    const uint8_t *paddings[kTaps], *from[kTaps];
    int64_t steps[kTaps];
    uint32_t* to = args_.scratch + (columns.place * args_.words + word) * kDepthwiseChannels;
    const int64_t to_step = columns.place_step * args_.words * kDepthwiseChannels;
    const uint32_t* end = to + columns.count * to_step;
    int64_t x = columns.first;

#pragma GCC unroll 4
    for (int i = 0; i < kTaps; ++i) paddings[i] = reinterpret_cast<const uint8_t*>(&padding);
    for (; to < end && x < 0; to += to_step, x += columns.step)
      StoreWords<kTaps>(paddings, flip, to);
#pragma GCC unroll 4
    for (int i = 0; i < kTaps; ++i) {
      const int64_t y = top_ + (word * kTapsInWord + i) * args_.y.dilation;
      const bool inside = y >= 0 && y < args_.y.input;
      from[i] = inside ? args_.input + (y * width + x) * channels + channel : paddings[i];
      steps[i] = inside ? columns.step * channels : 0;
    }
    // Past the last channels of a pixel lies the next pixel, which near a line's end may not exist.
    const bool is_partial = channels - channel < kDepthwiseChannels;
    const int64_t safe = is_partial ? width - (kDepthwiseChannels - 1) / channels - 1 : width;
    for (; to < end && x < safe; to += to_step, x += columns.step) {
      StoreWords<kTaps>(from, flip, to);
#pragma GCC unroll 4
      for (int i = 0; i < kTaps; ++i) from[i] += steps[i];
    }
    for (; to < end && x < width; to += to_step, x += columns.step) {
      uint8_t copies[kTaps][kDepthwiseChannels] = {};
      const uint8_t* copied[kTaps];
#pragma GCC unroll 4
      for (int i = 0; i < kTaps; ++i) {
        __builtin_memcpy(copies[i], from[i], channels - channel);
        copied[i] = copies[i];
        from[i] += steps[i];
      }
      StoreWords<kTaps>(copied, flip, to);
    }
    for (; to < end; to += to_step) StoreWords<kTaps>(paddings, flip, to);
  }

  // Stores a word for each channel, from the bytes of kTaps taps. A word of two taps has them
  // widened to 16 bits.
  template <int kTaps>
  [[gnu::always_inline]] static void StoreWords(const uint8_t* const* taps, uint8_t flip,
                                                uint32_t* to) {
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half, to += kDepthwiseChannels / 2) {
#if defined(__AVX2__)
      if constexpr (kTapsInWord == 2) {
        const auto load = [&](int tap) {
          return _mm_loadl_epi64(reinterpret_cast<const __m128i*>(taps[tap] + 8 * half));
        };
        const __m256i widen =
            _mm256_setr_epi8(0, -1, 1, -1, 2, -1, 3, -1, 4, -1, 5, -1, 6, -1, 7, -1, 8, -1, 9, -1,
                             10, -1, 11, -1, 12, -1, 13, -1, 14, -1, 15, -1);
        const __m256i words =
            kTaps == 1 ? _mm256_cvtepu8_epi32(load(0))
                       : _mm256_shuffle_epi8(
                             _mm256_unpacklo_epi8(_mm256_broadcastq_epi64(load(0)),
                                                  _mm256_broadcastq_epi64(load(kTaps - 1))),
                             widen);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), words ^ _mm256_set1_epi16(flip));
        continue;
      }
#endif
      const auto load = [&](int tap) {
        Bytes bytes = {};
        if (tap < kTaps) __builtin_memcpy(&bytes, taps[tap], sizeof(bytes));
        return bytes ^ flip;
      };
      const Bytes even = Zip(load(0), load(kTapsInWord / 2), half);
      const Bytes odd = kTapsInWord == 2 ? Bytes{} : Zip(load(1), load(3), half);
      const Bytes words[] = {Zip(even, odd, 0), Zip(even, odd, 1)};
      __builtin_memcpy(to, &words[0], sizeof(Bytes));
      __builtin_memcpy(to + 4, &words[1], sizeof(Bytes));
    }
  }

  // Alternates the bytes of `a` and `b`, from their first half or from their second.
  static Bytes Zip(Bytes a, Bytes b, int half) {
    return half == 0 ? __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                                               22, 7, 23)
                     : __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                               14, 30, 15, 31);
  }

  void Convolve(int64_t channel) const {
    if (args_.epilogue == nullptr) {
      Convolve(channel,
               typename Dot::ToSums{args_.sums + row_ * args_.stride + channel, args_.stride});
      return;
    }
    TileEpilogue epilogue = *args_.epilogue;
    epilogue.offsets += channel;
    epilogue.scales += channel;
    epilogue.biases += channel;
    epilogue.bytes += row_ * epilogue.stride + channel;
    Convolve(channel, typename Dot::ToInt8(epilogue));
  }

  [[gnu::always_inline]] void Convolve(int64_t channel, auto output) const {
    const uint32_t* totals = args_.weights + channel;
    Vector start[kWidth];
#pragma GCC unroll 4
    for (int v = 0; v < kWidth; ++v) {
      start[v] = output.Offset(v) -
                 static_cast<uint32_t>(args_.zero) * reinterpret_cast<const Vector*>(totals)[v];
    }
    constexpr int kPixels = kSums / kWidth;
    int64_t pixel = 0;
    for (; pixel + kPixels <= pixels_; pixel += kPixels)
      Tile<kPixels>(pixel, totals + args_.stride, start, output);
    for (; pixel < pixels_; ++pixel) Tile<1>(pixel, totals + args_.stride, start, output);
  }

  template <int kPixels>
  [[gnu::always_inline]] void Tile(int64_t pixel, const uint32_t* weights, const Vector* start,
                                   auto& output) const {
    const int64_t depth = args_.x.kernel * args_.words;
    const int64_t step = (windows_overlap_ ? args_.x.stride * args_.words : depth) * kWidth;
    // NOLINTNEXTLINE(modernize-use-auto): GCC would deduce the type without its attributes.
    const Vector* words = reinterpret_cast<const Vector*>(args_.scratch) + pixel * step;
    constexpr bool kSumsArePlain = sizeof(typename Dot::Sum) == sizeof(Vector);
    typename Dot::Sum sums[kPixels * kWidth] = {};
    if constexpr (kSumsArePlain) {
#pragma GCC unroll 8
      for (int i = 0; i < kPixels * kWidth; ++i) sums[i] = start[i % kWidth];
    }
    for (int64_t k = 0; k < depth; ++k, words += kWidth, weights += args_.stride) {
#pragma GCC unroll 8
      for (int i = 0; i < kPixels * kWidth; ++i) {
        sums[i] = Dot::Add(sums[i], words[i / kWidth * step + i % kWidth],
                           reinterpret_cast<const Vector*>(weights)[i % kWidth]);
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kPixels; ++row) {
      Vector totals[kWidth];
#pragma GCC unroll 4
      for (int v = 0; v < kWidth; ++v)
        totals[v] =
            Dot::template Total<kWidth>(sums, row, v) + (kSumsArePlain ? Vector{} : start[v]);
      output.template StoreRow<kWidth>(totals);
    }
  }

  const DepthwiseTileArgs args_;
  const int64_t top_, left_;  // The first window starts here, which may be in the padding.
  const int64_t pixels_;
  const int64_t row_;  // The first pixel's row in the output.
  const bool windows_overlap_;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_H_
