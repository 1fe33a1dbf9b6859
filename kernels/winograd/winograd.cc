#include "kernels/winograd/winograd.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "kernels/copy.h"
#include "kernels/panels/any_floats.h"
#include "kernels/panels/gemm.h"
#include "kernels/subnormals.h"
#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

constexpr int64_t kTaps = 9;

// The bias comes first, and then the filters as a direct convolution packs them. In FP32, the
// packed weights of each point follow.
int64_t FiltersStart(const Winograd& shape) { return RoundUp(shape.filters, kCacheLineFloats); }

FloatLayout FiltersLayout(const Winograd& shape) {
  return {shape.isa, shape.format, kTaps * shape.channels, shape.filters};
}

int64_t PointStart(const Winograd& shape, int64_t point) {
  return FiltersStart(shape) + RoundUp(FiltersLayout(shape).size(), kCacheLineFloats) +
         point * PackedSize(shape.isa, shape.channels, shape.filters);
}

// The filter transform along one axis. It evaluates three taps as a polynomial at each point, and
// divides by the product of that point's distances to the other points.
constexpr std::array<double, kWinogradPatch> AtPoints(double first, double second, double third) {
  constexpr double kA = kNearPoint, kB = kFarPoint;
  const auto at = [&](double p, double other) {
    return (first + p * (second + p * third)) / (2 * p * p * (p * p - other * other));
  };
  return {first / (kA * kA * kB * kB), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), third};
}

// The same transform as a matrix.
struct TapFactors {
  constexpr TapFactors() {
    const std::array columns = {AtPoints(1, 0, 0), AtPoints(0, 1, 0), AtPoints(0, 0, 1)};
    for (int point = 0; point < kWinogradPatch; ++point) {
      for (int tap = 0; tap < 3; ++tap) at[point][tap] = static_cast<float>(columns[tap][point]);
    }
  }

  float at[FilterTransform::kPoints][3] = {};
};
constexpr TapFactors kTapFactors;

// Multiplies one row of points by one panel of 16-bit filters.
void TransformAndMultiply(const Winograd& winograd, int64_t y, int64_t panel, const float* patches,
                          int64_t tiles, float* sums) {
  constexpr int64_t kMostChannels = 128;
  alignas(64) float transformed[kWinogradPatch * kMostChannels * kPanelColumns];
  const FlushSubnormals flush;
  const auto [isa, channels, filters, format, packed] = winograd;
  const int64_t tap_bytes = PanelWeights{channels, filters, format}.panel_bytes();
  const auto* const panels = reinterpret_cast<const std::byte*>(
      packed + FiltersStart(winograd) + FiltersLayout(winograd).panels_start());
  const int64_t column = panel * kPanelColumns;
  const int64_t columns = std::min<int64_t>(kPanelColumns, filters - column);
  for (int64_t first = 0; first < channels; first += kMostChannels) {
    const int64_t depth = std::min(kMostChannels, channels - first);
    FloatTileFor(isa).transform(
        format, {.taps = panels + panel * kTaps * tap_bytes + first * (tap_bytes / channels),
                 .tap_bytes = tap_bytes,
                 .depth = depth,
                 .down = kTapFactors.at[y],
                 .across = kTapFactors.at,
                 .output = transformed});
    for (int64_t x = 0; x < kWinogradPatch; ++x) {
      const int64_t point = y * kWinogradPatch + x;
      float* const output = sums + point * filters + column;
      const PanelGemm gemm = {
          .isa = isa,
          .input = patches + point * channels + first,
          .rows = tiles,
          .layout = {depth, columns},
          .panels = reinterpret_cast<const std::byte*>(transformed + x * depth * kPanelColumns),
          .residual = first > 0 ? output : nullptr,
          .output = output,
          .input_gap = winograd.patch_size() - depth,
          .output_gap = winograd.sums_size() - columns};
      gemm.Run(0, gemm.tasks(), /*scratch=*/nullptr);
    }
  }
}

// The image that a tile belongs to, and the position of its first output in that image.
struct Corner {
  explicit Corner(const WinogradTile& tile) {
    const int64_t own = tile.index % WinogradTile::Count(tile.windows);
    const int64_t across = CeilDiv(tile.windows.x.output, kWinogradTile);
    image = tile.index / WinogradTile::Count(tile.windows);
    y = own / across * kWinogradTile;
    x = own % across * kWinogradTile;
  }

  int64_t image, y, x;
};

View<3> Square(const float* data, int64_t side, int64_t depth, int64_t line_stride) {
  return {data, {{depth}, {side, depth}, {side, line_stride}}};
}

// Copies the window of one output, with the channels of each tap together.
void GatherWindow(const Windows& windows, const float* image, int64_t channels, int64_t row,
                  int64_t column, float* window) {
  std::fill_n(window, kTaps * channels, 0.0F);
  const WindowAxis::Taps ys = windows.y.Inside(row), xs = windows.x.Inside(column);
  for (int64_t y = ys.first; y < ys.first + ys.count(); ++y) {
    for (int64_t x = xs.first; x < xs.first + xs.count(); ++x) {
      const int64_t pixel = windows.y.At(row, y) * windows.x.input + windows.x.At(column, x);
      std::copy_n(image + pixel * channels, channels, window + (y * 3 + x) * channels);
    }
  }
}

}  // namespace

int64_t Winograd::PackedSize() const {
  return PointStart(*this, format == FloatFormat::kFp32 ? kPoints : 0);
}

void Winograd::Pack(const float* weights, const float* bias, float* storage) const {
  if (bias != nullptr) std::copy_n(bias, filters, storage);
  FiltersLayout(*this).PackFilters(weights, kTaps, bias, storage + FiltersStart(*this));
  if (format != FloatFormat::kFp32) return;
  const int64_t width = TilingFor(isa).panel, step = PointStart(*this, 1) - PointStart(*this, 0);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      const float* taps = weights + (filter * channels + channel) * kTaps;
      const std::array lines = {AtPoints(taps[0], taps[1], taps[2]),
                                AtPoints(taps[3], taps[4], taps[5]),
                                AtPoints(taps[6], taps[7], taps[8])};
      float* to = storage + PointStart(*this, 0) +
                  (filter / width * (1 + channels) + 1 + channel) * width + filter % width;
      for (int x = 0; x < kWinogradPatch; ++x) {
        for (int y = 0; const double value : AtPoints(lines[0][x], lines[1][x], lines[2][x])) {
          to[(y++ * kWinogradPatch + x) * step] = static_cast<float>(value);
        }
      }
    }
  }
}

void Winograd::Forward(const WinogradTile& tile, const float* images, float* spare,
                       float* patch) const {
  const Corner corner(tile);
  WindowAxis y = tile.windows.y, x = tile.windows.x;
  y.kernel = x.kernel = kWinogradPatch;
  const WindowAxis::Taps ys = y.Inside(corner.y), xs = x.Inside(corner.x);
  const auto first_inside = [&] {
    return images + ((corner.image * y.input + y.At(corner.y, ys.first)) * x.input +
                     x.At(corner.x, xs.first)) *
                        channels;
  };
  const int64_t line = kWinogradPatch * channels;
  const bool is_inside = ys.count() * xs.count() == kPoints;
  if (!is_inside) std::fill_n(spare, kPoints * channels, 0.0F);
  if (!is_inside && ys.count() * xs.count() > 0) {
    CopyRows<float>({first_inside(), ys.count(), xs.count() * channels, x.input * channels},
                    spare + ys.first * line + xs.first * channels, line);
  }
  TableFor(isa).winograd_forward(Square(is_inside ? first_inside() : spare, kWinogradPatch,
                                        channels, is_inside ? x.input * channels : line),
                                 Square(patch, kWinogradPatch, channels, line));
}

int64_t Winograd::tasks() const {
  return format == FloatFormat::kFp32 ? kPoints : FiltersLayout(*this).panels() * kWinogradPatch;
}

void Winograd::Multiply(int64_t task, const float* patches, int64_t tiles, float* sums) const {
  if (format != FloatFormat::kFp32)
    return TransformAndMultiply(*this, task % kWinogradPatch, task / kWinogradPatch, patches, tiles,
                                sums);
  const int64_t point = task;
  const Gemm gemm = {.input = patches + point * channels,
                     .rows = tiles,
                     .weights = {isa, channels, filters, packed + PointStart(*this, point)},
                     .output = sums + point * filters,
                     .input_gap = patch_size() - channels,
                     .output_gap = sums_size() - filters,
                     .more_weights_follow = point + 1 < kPoints};
  gemm.Run(0, gemm.tiles());
}

void Winograd::Back(const WinogradTile& tile, const float* sums, const float* residual,
                    const Activation& activation, float* spare, float* images) const {
  const Corner corner(tile);
  const auto& [z, y, x] = tile.windows;
  const int64_t height = std::min<int64_t>(kWinogradTile, y.output - corner.y);
  const int64_t width = std::min<int64_t>(kWinogradTile, x.output - corner.x);
  const int64_t line = x.output * filters;
  const int64_t start = (corner.image * y.output + corner.y) * line + corner.x * filters;
  const auto [low, high] = activation.Bounds();
  const auto run = [&, low = low, high = high](const float* addends, float* to, int64_t stride) {
    TableFor(isa).winograd_back(Square(sums, kWinogradPatch, filters, kWinogradPatch * filters),
                                View(packed, {{filters}}), residual != nullptr,
                                Square(addends, kWinogradTile, filters, stride), low, high,
                                Square(to, kWinogradTile, filters, stride));
  };
  const float* addends = (residual != nullptr ? residual : images) + start;
  if (height == kWinogradTile && width == kWinogradTile) {
    run(addends, images + start, line);
  } else {
    const int64_t stride = kWinogradTile * filters;
    float* whole = spare + kWinogradTile * stride;
    if (residual != nullptr) {
      std::fill(spare, whole, 0.0F);
      CopyRows<float>({addends, height, width * filters, line}, spare, stride);
    }
    run(spare, whole, stride);
    CopyRows<float>({whole, height, width * filters, stride}, images + start, line);
  }
  for (int64_t i = 0; i < height && !activation.only_bounds(); ++i) {
    Activate(isa, activation, {images + start + i * line, width, filters});
  }
}

// A value that is not finite reaches every filter's sum, even through a weight of zero.
bool Winograd::IsFinite(const float* sums) const {
  for (int point = 0; point < kPoints; ++point) {
    if (!std::isfinite(sums[point * filters])) return false;
  }
  return true;
}

void Winograd::Direct(const WinogradTile& tile, const float* inputs, const float* residual,
                      const Activation& activation, float* images) const {
  const Corner corner(tile);
  const WindowAxis &y = tile.windows.y, &x = tile.windows.x;
  const float* image = inputs + corner.image * y.input * x.input * channels;
  const int64_t depth = kTaps * channels;
  const int64_t width = std::min<int64_t>(kWinogradTile, x.output - corner.x);
  std::vector<float> windows(width * depth);
  for (int64_t row = corner.y; row < std::min(corner.y + kWinogradTile, y.output); ++row) {
    for (int64_t i = 0; i < width; ++i)
      GatherWindow(tile.windows, image, channels, row, corner.x + i, &windows[i * depth]);
    const int64_t start = ((corner.image * y.output + row) * x.output + corner.x) * filters;
    const Gemm gemm = {.input = windows.data(),
                       .rows = width,
                       .weights = {isa, depth, filters, packed + FiltersStart(*this)},
                       .residual = residual != nullptr ? residual + start : nullptr,
                       .activation = activation,
                       .output = images + start};
    const FloatGemm product = {format, gemm};
    product.Run(0, product.tiles());
  }
}

}  // namespace ragtime::kernels
