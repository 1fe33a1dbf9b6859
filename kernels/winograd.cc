#include "kernels/winograd.h"

#include <algorithm>
#include <array>

#include "kernels/copy.h"
#include "kernels/product.h"
#include "kernels/table.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

// The bias comes first, and then packed weights for each point.
int64_t PointStart(const Winograd& shape, int64_t point) {
  return RoundUp(shape.filters, kCacheLineFloats) +
         point * PackedSize(shape.isa, shape.channels, shape.filters);
}

// Three taps as a polynomial at each point, over the product of its distances to the other points.
std::array<double, kWinogradPatch> AtPoints(double first, double second, double third) {
  constexpr double kA = kNearPoint, kB = kFarPoint;
  const auto at = [&](double p, double other) {
    return (first + p * (second + p * third)) / (2 * p * p * (p * p - other * other));
  };
  return {first / (kA * kA * kB * kB), at(kA, kB), at(-kA, kB), at(kB, kA), at(-kB, kA), third};
}

// A tile's image, and its first output there.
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

}  // namespace

int64_t Winograd::PackedSize() const { return PointStart(*this, kPoints); }

void Winograd::Pack(const float* weights, const float* bias, float* storage) const {
  if (bias != nullptr) std::copy_n(bias, filters, storage);
  const int64_t width = TilingFor(isa).panel, step = PointStart(*this, 1) - PointStart(*this, 0);
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t filter = 0; filter < filters; ++filter) {
      const float* taps = weights + (filter * channels + channel) * 9;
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

void Winograd::Multiply(int64_t point, const float* patches, int64_t tiles, float* sums) const {
  const Product product = {.input = patches + point * channels,
                           .rows = tiles,
                           .weights = {isa, channels, filters, packed + PointStart(*this, point)},
                           .output = sums + point * filters,
                           .input_gap = patch_size() - channels,
                           .output_gap = sums_size() - filters,
                           .more_weights_follow = point + 1 < kPoints};
  product.Run(0, product.tiles());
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

}  // namespace ragtime::kernels
