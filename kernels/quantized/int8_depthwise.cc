#include "kernels/quantized/int8_depthwise.h"

#include <algorithm>

namespace ragtime::kernels {
namespace {

int64_t WordsSize(const DepthwiseWeights& layout) {
  return kDepthwisePixels * layout.width * layout.words() * kDepthwiseChannels;
}

DepthwiseTileArgs ArgsFor(const Int8Depthwise& problem, int64_t begin, int64_t end,
                          uint32_t* scratch) {
  const DepthwiseWeights& layout = problem.layout;
  const int middle = layout.tile->encoding == Encoding::kInt8 ? 0 : 128;
  const int shift = middle - problem.zero_point.middle();
  return {.input = problem.input,
          .channels = layout.channels,
          .y = problem.windows.y,
          .x = problem.windows.x,
          .begin = begin,
          .end = end,
          .flip = static_cast<uint8_t>(shift),
          .zero = problem.zero_point.value + shift,
          .weights = problem.weights,
          .words = layout.words(),
          .stride = layout.stride(),
          .scratch = scratch};
}

}  // namespace

// Weights with another zero point may need 9 bits, and the first tile always widens to 16.
const GemmTile& DepthwiseWeights::TileFor(Isa isa, bool symmetric) {
  const std::vector<const GemmTile*> tiles = GemmTiles(isa, Element::kInt8);
  return symmetric ? *tiles.back() : *tiles.front();
}

void DepthwiseWeights::Pack(const uint8_t* taps, int64_t channel, ZeroPoint zero_point,
                            uint32_t* packed) const {
  const int64_t bits = 32 / taps_in_word();
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      const uint32_t weight = zero_point.ToInt(taps[y * width + x]) - zero_point.value;
      const int64_t row = 1 + x * words() + y / taps_in_word();
      packed[row * stride() + channel] |= (weight & ((1U << bits) - 1)) << (y * bits % 32);
      packed[channel] += weight;
    }
  }
}

// A band's sums stay in the cache, and so does its input for a kernel that reads it more than once.
int64_t Int8Depthwise::BandLines() const {
  constexpr int64_t kBandSums = 64 << 10;
  return std::clamp<int64_t>(kBandSums / layout.stride() / windows.x.output, 1, windows.y.output);
}

int64_t Int8Depthwise::ScratchSize() const {
  return WordsSize(layout) + BandLines() * windows.x.output * layout.stride();
}

Matrix<const int32_t> Int8Depthwise::Run(int64_t begin, int64_t end, uint32_t* scratch) const {
  DepthwiseTileArgs args = ArgsFor(*this, begin, end, scratch);
  args.sums = reinterpret_cast<int32_t*>(scratch + WordsSize(layout));
  layout.tile->depthwise(args);
  return {args.sums, (end - begin) * windows.x.output, layout.channels, layout.stride()};
}

void Int8Depthwise::Run(int64_t begin, int64_t end, uint32_t* scratch,
                        const TileEpilogue& epilogue) const {
  DepthwiseTileArgs args = ArgsFor(*this, begin, end, scratch);
  args.epilogue = &epilogue;
  layout.tile->depthwise(args);
}

}  // namespace ragtime::kernels
