#include "kernels/f32/depthwise.h"

#include "kernels/f32/transpose.h"
#include "kernels/subnormals.h"
#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

Table::DepthwiseKernel ChooseKernel(const Depthwise& problem, const Stretch& xs) {
  const Table& table = TableFor(problem.isa);
  const Tiling tiling = TilingFor(problem.isa);
  const WindowAxis& x = problem.windows.x;
  if (x.dilation > 1 || x.stride > 2 || xs.count < kLeastDepthwisePixels ||
      problem.channels < tiling.depthwise_channels) {
    return table.depthwise;
  }
  if (xs.taps.count() == 3) return x.stride == 1 ? table.depthwise_3_1 : table.depthwise_3_2;
  if (xs.taps.count() == 5) return x.stride == 1 ? table.depthwise_5_1 : table.depthwise_5_2;
  return table.depthwise;
}

// The padding is never read: a rectangle at the edge is a convolution with a smaller kernel.
void RunRectangle(const Depthwise& problem, const Stretch& ys, const Stretch& xs) {
  const auto& [z, y, x] = problem.windows;
  const int64_t channels = problem.channels;
  const int64_t line = x.input * channels;
  const bool reads = ys.taps.count() > 0 && xs.taps.count() > 0;
  const int64_t from =
      reads ? y.At(ys.first, ys.taps.first) * line + x.At(xs.first, xs.taps.first) * channels : 0;
  const int64_t tap = reads ? ys.taps.first * x.kernel + xs.taps.first : 0;
  const int64_t to = (ys.first * x.output + xs.first) * channels;
  const Axis outputs[] = {{channels}, {xs.count, channels}, {ys.count, x.output * channels}};
  const auto [low, high] = problem.activation.Bounds();
  ChooseKernel(problem, xs)(
      View(problem.input + from, {{channels},
                                  {x.input, channels},
                                  {ys.taps.count(), y.dilation * line},
                                  {ys.count, y.stride * line}}),
      View(problem.weights + (1 + tap) * channels,
           {{channels}, {xs.taps.count(), channels}, {ys.taps.count(), x.kernel * channels}}),
      View(problem.weights, {{channels}}), static_cast<int32_t>(x.stride),
      static_cast<int32_t>(x.dilation), problem.residual != nullptr,
      View((problem.residual != nullptr ? problem.residual : problem.output) + to, outputs), low,
      high, problem.input + from + ys.taps.count() * line, View(problem.output + to, outputs));
}

}  // namespace

void PackDepthwise(Matrix<const float> filters, const float* bias, float* storage) {
  for (int64_t filter = 0; filter < filters.rows; ++filter)
    storage[filter] = bias != nullptr ? bias[filter] : 0;
  CopyTransposed(filters, {storage + filters.rows, filters.columns, filters.rows});
}

void Depthwise::Run(int64_t begin, int64_t end) const {
  const FlushSubnormals flush;
  // The edges and the activation revisit a band's lines, so a band must fit in the cache.
  constexpr int64_t kBandFloats = 16 << 10;
  const int64_t width = windows.x.output;
  const int64_t band = CeilDiv(kBandFloats, width * channels);
  for (int64_t line = begin; line < end;) {
    const Stretch ys(windows.y, line, std::min(end, line + band));
    for (int64_t pixel = 0; pixel < width;) {
      const Stretch xs(windows.x, pixel, width);
      RunRectangle(*this, ys, xs);
      pixel += xs.count;
    }
    if (!activation.only_bounds()) {
      Activate(isa, activation, {output + line * width * channels, ys.count * width, channels});
    }
    line += ys.count;
  }
}

}  // namespace ragtime::kernels
