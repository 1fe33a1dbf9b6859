// x86's kernel for the commonest depthwise convolutions: 3x3 windows, with int8 outputs. It slides
// along a line of 32 or 64 channels, and its words never leave the registers.
//
// With VNNI, the three bytes of one column of a window make a word, so a window takes three dot
// products. Without it, a word has two values. The upper two of a column make one word, and the
// bottom one shares a word with its left neighbour, so a window takes five.

#ifndef RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_3X3_H_
#define RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_3X3_H_

#include "kernels/quantized/tiles/depthwise.h"
#include "kernels/quantized/tiles/x86_registers.h"

namespace ragtime::kernels {

// `Dot` is as for DepthwiseLoop, which takes the other convolutions. It must also have
//   static __m256i AddWords(__m256i sums, __m256i input_words, __m256i weight_words);
// and the same for __m512i if `kChannels` is 64.
template <typename Dot, int kTapsInWord, int kChannels = 32>
class Depthwise3x3 {
 public:
  static void Run(const DepthwiseTileArgs& args) {
    const WindowAxis &y = args.y, &x = args.x;
    if (args.epilogue == nullptr || args.channels < kLeastChannels || x.kernel != 3 ||
        y.kernel != 3 || x.dilation > 1 || y.dilation > 1 || x.stride > 2) {
      DepthwiseLoop<Dot, kTapsInWord>::Run(args);
      return;
    }
    int64_t first = 0;
    for (; first + kChannels <= args.channels; first += kChannels) RunGroup(args, first);
    // The last group of channels overlaps the one before it.
    for (; first < args.channels; first += kLeastChannels) {
      const int64_t last = args.channels - kLeastChannels;
      Depthwise3x3<Dot, kTapsInWord, kLeastChannels>::RunGroup(args, first < last ? first : last);
    }
  }

  static void RunGroup(const DepthwiseTileArgs& args, int64_t first_channel) {
    const Depthwise3x3 group(args, first_channel);
    for (int64_t line = args.begin; line < args.end; ++line) {
      if (args.x.stride == 1) {
        group.template Line<1>(line);
      } else {
        group.template Line<2>(line);
      }
    }
  }

 private:
  using R = Registers<Dot, kChannels>;
  using Integers = typename R::Integers;
  using Floats = typename R::Floats;
  // NOLINTNEXTLINE(modernize-use-using): an alias would lose the attribute.
  typedef uint32_t Words __attribute__((vector_size(kChannels)));

  static constexpr int kLeastChannels = 32;
  // The words of the channels make four parts, in the order that unpacking gives and that packing
  // undoes. Of every 16 channels, part i has 4i to 4i + 3.
  static constexpr int kParts = 4;
  static constexpr bool kWidens = kTapsInWord == 2;

  // The bytes of one column of a window, and the bottom ones of the column before it.
  struct Column {
    Integers top, middle, bottom, previous;
  };

  struct Part {
    Integers left, centre, right;               // The weights for the word of each column.
    Integers bottom_left, bottom_centre_right;  // Those for the words of the bottom line.
    Integers start;
    Floats scales, biases;
  };

  Depthwise3x3(const DepthwiseTileArgs& args, int64_t channel) : args_(args), channel_(channel) {
    const TileEpilogue& epilogue = *args.epilogue;
    for (int i = 0; i < kParts; ++i) {
      const auto load = [&](const void* values) {
        const float* first = static_cast<const float*>(values) + channel + int64_t{4} * i;
        return R::LoadQuarters(first);
      };
      const auto weights = [&](int64_t row) {
        return reinterpret_cast<Words>(load(args.weights + row * args.stride));
      };
      Part& part = parts_[i];
      part.left = reinterpret_cast<Integers>(weights(1));
      part.centre = reinterpret_cast<Integers>(weights(1 + args.words));
      part.right = reinterpret_cast<Integers>(weights(1 + 2 * args.words));
      if constexpr (kWidens) {
        part.bottom_left = reinterpret_cast<Integers>(weights(2) << 16);
        part.bottom_centre_right = reinterpret_cast<Integers>(weights(4) | weights(6) << 16);
      }
      part.start = reinterpret_cast<Integers>(reinterpret_cast<Words>(load(epilogue.offsets)) -
                                              weights(0) * static_cast<uint32_t>(args.zero));
      part.scales = load(epilogue.scales);
      part.biases = load(epilogue.biases);
    }
  }

  // Returns part `i` of the words that hold `a` and `b`, widened to 16 bits.
  [[gnu::always_inline]] static Integers Widened(Integers a, Integers b, int i) {
    return R::Zip(R::Zip(a, b, i / 2), Integers{}, i % 2);
  }
  [[gnu::always_inline]] static Integers ColumnWords(const Column& x, int i) {
    if (kWidens) return Widened(x.top, x.middle, i);
    return R::Zip(R::Zip(x.top, x.bottom, i / 2), R::Zip(x.middle, x.bottom, i / 2), i % 2);
  }
  [[gnu::always_inline]] static Integers AddBottom(Integers sums, const Column& x, int i,
                                                   const Integers& weights) {
    return kWidens ? Dot::AddWords(sums, Widened(x.previous, x.bottom, i), weights) : sums;
  }

  // These add a window's left, centre and right column to the sums of part `i`.
  [[gnu::always_inline]] Integers Begin(const Column& x, int i) const {
    const Integers sums = Dot::AddWords(parts_[i].start, ColumnWords(x, i), parts_[i].left);
    return AddBottom(sums, x, i, parts_[i].bottom_left);
  }
  [[gnu::always_inline]] Integers Continue(Integers sums, const Column& x, int i) const {
    return Dot::AddWords(sums, ColumnWords(x, i), parts_[i].centre);
  }
  [[gnu::always_inline]] Integers End(Integers sums, const Column& x, int i) const {
    sums = Dot::AddWords(sums, ColumnWords(x, i), parts_[i].right);
    return AddBottom(sums, x, i, parts_[i].bottom_centre_right);
  }

  template <int kStride>
  [[gnu::noinline]] void Line(int64_t line) const {
    const DepthwiseTileArgs p = args_;
    const TileEpilogue epilogue = *p.epilogue;
    const Integers flip = R::Bytes(p.flip);
    const Integers zero = R::Bytes(p.zero);
    const Integers padding = zero ^ flip;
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
        Integers bytes;
        __builtin_memcpy(&bytes, lines[ky] + x * steps[ky], sizeof bytes);
        return bytes ^ flip;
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
    const Floats high = R::Broadcast(epilogue.high);
    const int lowest =
        _mm_cvtss_si32(_mm_set_ss(epilogue.low < epilogue.high ? epilogue.low : epilogue.high));
    const Integers down = R::Shorts(lowest);
    const Integers up = R::Bytes(lowest + epilogue.zero);

    Integers begun[kParts], continued[kParts];  // The windows that have had one column, and two.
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
      Integers results[kParts];
#pragma GCC unroll 4
      for (int i = 0; i < kParts; ++i) {
        const Floats sums = R::ToFloats(End(continued[i], column, i));
        results[i] = R::CapAndRound(high, sums * parts_[i].scales + parts_[i].biases);
        if (i % 2 == 1) results[i] = R::ToShortsMinus(results[i - 1], results[i], down);
        if (kStride == 1) continued[i] = Continue(begun[i], column, i);
        begun[i] = Begin(column, i);
      }
      const Integers bytes = R::ToBytesPlus(results[1], results[3], up);
      __builtin_memcpy(to, &bytes, sizeof bytes);
    }
  }

  const DepthwiseTileArgs& args_;
  const int64_t channel_;
  Part parts_[kParts];
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_TILES_DEPTHWISE_3X3_H_
