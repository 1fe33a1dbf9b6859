#include "kernels/words/integer_depthwise.h"

#include <algorithm>

#include "kernels/depthwise.h"
#include "kernels/words/quantize.h"

namespace ragtime::kernels {
namespace {

int64_t SumsSize(const IntegerDepthwise& problem) {
  return RoundUp(problem.BandLines() * problem.windows.x.output * problem.channels,
                 kCacheLineFloats);
}

}  // namespace

// Neighbouring bands both widen the lines that they share.
int64_t IntegerDepthwise::BandLines() const {
  constexpr int64_t kBandFloats = 32 << 10;
  const int64_t line = std::max(windows.x.input * windows.y.stride, windows.x.output) * channels;
  return std::min(std::max<int64_t>(kBandFloats / line, 2), windows.y.output);
}

int64_t IntegerDepthwise::ScratchSize() const {
  const WindowAxis& y = windows.y;
  const int64_t lines = std::min(y.At(BandLines() - 1, y.kernel - 1) - y.At(0, 0) + 1, y.input);
  return SumsSize(*this) + RoundUp(lines * windows.x.input * channels, kCacheLineFloats);
}

Matrix<const int32_t> IntegerDepthwise::Run(int64_t begin, int64_t end, float* scratch) const {
  const WindowAxis& y = windows.y;
  const int64_t first = std::clamp<int64_t>(y.At(begin, 0), 0, y.input);
  Windows band = windows;
  band.y.input = std::clamp(y.At(end - 1, y.kernel - 1) + 1, first, y.input) - first;
  band.y.output = end - begin;
  band.y.pad_begin = first - y.At(begin, 0);

  const int64_t line = windows.x.input * channels;
  float* widened = scratch + SumsSize(*this);
  Dequantize(isa, input + first * line, band.y.input * line, 1, code, widened);
  Depthwise{.isa = isa,
            .windows = band,
            .channels = channels,
            .input = widened,
            .weights = weights,
            .output = scratch}
      .Run(0, band.y.output);
  return {reinterpret_cast<const int32_t*>(scratch), band.output_pixels(), channels};
}

}  // namespace ragtime::kernels
