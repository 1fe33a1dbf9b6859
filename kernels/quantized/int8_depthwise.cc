#include "kernels/quantized/int8_depthwise.h"

#include <algorithm>

#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

// Returns how many input positions, padding included, this many consecutive windows cover.
int64_t Span(const WindowAxis& axis, int64_t windows) {
  return axis.At(windows - 1, axis.kernel - 1) - axis.At(0, 0) + 1;
}

int64_t SumsSize(const Int8Depthwise& problem) {
  return RoundUp(problem.BandLines() * problem.windows.x.output * problem.channels,
                 kCacheLineFloats);
}

// Copies one line of the input, or of the padding above or below it, as unsigned bytes.
void PadLine(const Int8Depthwise& problem, int64_t line, uint8_t flip, uint8_t* to) {
  const auto& [z, y, x] = problem.windows;
  const int64_t size = Span(x, x.output) * problem.channels;
  const int64_t line_size = x.input * problem.channels;
  const bool inside = line >= 0 && line < y.input;
  const int64_t before = inside ? std::min(x.pad_begin * problem.channels, size) : size;
  const int64_t count = std::min(line_size, size - before);
  const uint8_t* from = problem.input + (inside ? line * line_size : 0);
  const auto zero = static_cast<uint8_t>(problem.zero_point.value ^ flip);
  to = std::fill_n(to, before, zero);
  if (flip == 0) {
    std::copy_n(from, count, to);
  } else {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) to[i] = from[i] ^ flip;
  }
  std::fill_n(to + count, size - before - count, zero);
}

Table::Int8DepthwiseKernel ChooseKernel(const Int8Depthwise& problem) {
  const Table& table = TableFor(problem.isa);
  const auto& [z, y, x] = problem.windows;
  if (x.kernel != 3 || y.kernel != 3 || x.dilation > 1 || x.stride > 2 ||
      x.output < kInt8DepthwisePixels ||
      problem.channels < TilingFor(problem.isa).int8_depthwise_channels) {
    return table.int8_depthwise;
  }
  return x.stride == 1 ? table.int8_depthwise_3_1 : table.int8_depthwise_3_2;
}

}  // namespace

// Neighbouring bands both copy the lines that they share.
int64_t Int8Depthwise::BandLines() const {
  constexpr int64_t kBandSums = 16 << 10;
  const auto& [z, y, x] = windows;
  return std::clamp<int64_t>(kBandSums / channels / x.output / x.stride / y.stride, 1, y.output);
}

int64_t Int8Depthwise::ScratchSize() const {
  // Pads and dilations can ask for more than 64 bits can count.
  const double bytes = static_cast<double>(Span(windows.y, BandLines())) *
                       static_cast<double>(Span(windows.x, windows.x.output)) *
                       static_cast<double>(channels);
  const int64_t words = CeilDiv(static_cast<int64_t>(std::min(bytes, 0x1p60)), sizeof(int32_t));
  return SumsSize(*this) + RoundUp(words, kCacheLineFloats);
}

bool Int8Depthwise::Suits(const GemmTile& tile) const {
  const auto& [z, y, x] = windows;
  return tile.depthwise != nullptr && channels >= kDepthwiseTileChannels && x.kernel == 3 &&
         y.kernel == 3 && x.dilation == 1 && y.dilation == 1 && x.stride <= 2;
}

// The kernel reads a band again for each group of channels, so a band must fit in the cache.
void Int8Depthwise::Run(const GemmTile& tile, int64_t begin, int64_t end,
                        TileEpilogue epilogue) const {
  constexpr int64_t kBandBytes = 64 << 10;
  const auto& [z, y, x] = windows;
  const int64_t band = CeilDiv(kBandBytes, x.output * channels);
  const uint8_t flip = zero_point.is_signed ? 0x80 : 0;
  for (int64_t line = begin; line < end; line += band) {
    const int64_t lines = std::min(band, end - line);
    tile.depthwise({input, y.input, x.input, channels, y.At(line, 0), x.At(0, 0), y.stride,
                    x.stride, lines, x.output, flip, static_cast<uint8_t>(zero_point.value + flip),
                    weights, epilogue});
    epilogue.bytes += lines * x.output * channels;
  }
}

Matrix<const int32_t> Int8Depthwise::Run(int64_t begin, int64_t end, int32_t* scratch) const {
  const auto& [z, y, x] = windows;
  const int64_t width = Span(x, x.output), line = width * channels, lines = end - begin;
  const uint8_t flip = zero_point.is_signed ? 0x80 : 0;
  auto* padded = reinterpret_cast<uint8_t*>(scratch + SumsSize(*this));
  for (int64_t i = 0; i < Span(y, lines); ++i)
    PadLine(*this, y.At(begin, 0) + i, flip, padded + i * line);
  const Table::Int8DepthwiseKernel kernel = ChooseKernel(*this);
  kernel(
      View(
          padded,
          {{channels}, {width, channels}, {y.kernel, y.dilation * line}, {lines, y.stride * line}}),
      View(weights + channels, {{channels}, {x.kernel, channels}, {y.kernel, x.kernel * channels}}),
      View(weights, {{channels}}), static_cast<float>(zero_point.value + flip),
      static_cast<int32_t>(x.stride), static_cast<int32_t>(x.dilation),
      View(scratch, {{channels}, {x.output, channels}, {lines, x.output * channels}}));
  return {scratch, lines * x.output, channels};
}

}  // namespace ragtime::kernels
