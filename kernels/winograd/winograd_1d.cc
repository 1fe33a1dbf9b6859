#include "kernels/winograd/winograd_1d.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "kernels/copy.h"
#include "kernels/f32/gemm.h"
#include "kernels/table.h"
#include "kernels/tiling.h"
#include "kernels/view.h"

namespace ragtime::kernels {
namespace {

constexpr int kTile = Winograd1d::kTile;
constexpr int kPoints = Winograd1d::kPoints;

// A segment's weight at infinity is its last tap, which a short segment lacks.
int64_t SegmentsAt(const Winograd1d& shape, int point) {
  return point + 1 < kPoints ? CeilDiv(shape.taps, kTile) : shape.taps / kTile;
}

// The bias comes first, and then packed weights for each point.
int64_t PointStart(const Winograd1d& shape, int point) {
  return RoundUp(shape.filters, kCacheLineFloats) +
         point * PackedSize(shape.isa, SegmentsAt(shape, 0) * shape.channels, shape.filters);
}

// The filter transform. It evaluates a segment as a polynomial at each point, and divides by the
// product of that point's distances to the other points.
double AtPoint(const std::array<double, kTile>& taps, int point) {
  if (point + 1 == kPoints) return taps.back();
  const float own = Winograd1d::kPairs[point / 2];
  const double p = point % 2 == 0 ? own : -own;
  double distances = 2 * p;
  for (const double other : Winograd1d::kPairs) {
    if (other != own) distances *= p * p - other * other;
  }
  return (taps[0] + p * (taps[1] + p * (taps[2] + p * taps[3]))) / distances;
}

// The sizes of a sequence's blocks, and of what they hold in the scratch space.
struct Blocking {
  Blocking(const Winograd1d& shape, const WindowAxis& x) {
    // A block has enough tiles for a GEMM to amortise reading its weights, and more if they fit L2.
    constexpr int64_t kBlockFloats = 64 << 10;
    const int64_t most = std::clamp<int64_t>(
        kBlockFloats / kPoints / (shape.channels + shape.filters), 6 * kTileRows, 16 * kTileRows);
    const int64_t in_phase = CeilDiv(x.output, x.dilation * kTile);
    tiles = RoundUp(CeilDiv(in_phase, CeilDiv(in_phase, most)), kTileRows);
    count = CeilDiv(in_phase, tiles) * x.dilation;

    // The extra cache line keeps the points out of each other's cache sets.
    const int64_t patches = tiles + SegmentsAt(shape, 0) - 1;
    patches_stride = RoundUp(patches * shape.channels, kCacheLineFloats) + kCacheLineFloats;
    sums_stride = RoundUp(tiles * shape.filters, kCacheLineFloats) + kCacheLineFloats;
    spare_size = RoundUp((patches + 1) * kTile * shape.channels, kCacheLineFloats);
  }

  int64_t tiles;
  int64_t count;
  int64_t patches_stride;
  int64_t sums_stride;
  int64_t spare_size;
};

// Returns `count` pixels of one phase, from the first that the window of output `first` reads. If
// some lie outside the sequence, they are a copy in `spare`, with zeros for those.
Matrix<const float> PixelsFrom(const Winograd1d::Sequence& sequence, int64_t channels,
                               int64_t first, int64_t count, float* spare) {
  WindowAxis x = sequence.x;
  x.kernel = count;
  const WindowAxis::Taps inside = x.Inside(first);
  const auto in_place = [&]() -> Matrix<const float> {
    return {sequence.input + x.At(first, inside.first) * channels, inside.count(), channels,
            x.dilation * channels};
  };
  if (inside.count() == count) return in_place();
  std::fill_n(spare, count * channels, 0.0F);
  if (inside.count() > 0) CopyRows(in_place(), spare + inside.first * channels, channels);
  return {spare, count, channels};
}

}  // namespace

int64_t Winograd1d::PackedSize() const {
  return PointStart(*this, kPoints - 1) +
         kernels::PackedSize(isa, SegmentsAt(*this, kPoints - 1) * channels, filters);
}

void Winograd1d::Pack(const float* weights, const float* bias, float* storage) const {
  if (bias != nullptr) std::copy_n(bias, filters, storage);
  const int64_t width = TilingFor(isa).panel;
  for (int point = 0; point < kPoints; ++point) {
    const int64_t depth = SegmentsAt(*this, point) * channels;
    for (int64_t filter = 0; filter < filters; ++filter) {
      float* column = storage + PointStart(*this, point) +
                      (filter / width * (1 + depth) + 1) * width + filter % width;
      for (int64_t tap = 0; tap < SegmentsAt(*this, point) * kTile; tap += kTile) {
        for (int64_t channel = 0; channel < channels; ++channel, column += width) {
          const float* own = weights + (filter * channels + channel) * taps;
          std::array<double, kTile> segment = {};
          std::copy(own + tap, own + std::min(tap + kTile, taps), segment.begin());
          *column = static_cast<float>(AtPoint(segment, point));
        }
      }
    }
  }
}

int64_t Winograd1d::Blocks(const WindowAxis& x) const { return Blocking(*this, x).count; }

int64_t Winograd1d::ScratchSize(const WindowAxis& x) const {
  const Blocking blocking(*this, x);
  return kPoints * (blocking.patches_stride + blocking.sums_stride) + blocking.spare_size;
}

bool Winograd1d::Run(const Sequence& sequence, int64_t block, float* scratch) const {
  const WindowAxis& x = sequence.x;
  const Blocking blocking(*this, x);
  const auto [span, phase] = std::div(block, x.dilation);
  const int64_t first = span * blocking.tiles * kTile * x.dilation + phase;
  if (first >= x.output) return true;
  const int64_t outputs = std::min(blocking.tiles * kTile, CeilDiv(x.output - first, x.dilation));
  const int64_t tiles = CeilDiv(outputs, kTile);
  float* patches = scratch;
  float* sums = patches + kPoints * blocking.patches_stride;
  float* spare = sums + kPoints * blocking.sums_stride;

  const int64_t patch_count = tiles + SegmentsAt(*this, 0) - 1;
  const Matrix<const float> pixels =
      PixelsFrom(sequence, channels, first, (patch_count - 1) * kTile + kPoints, spare);
  TableFor(isa).winograd_1d_forward(
      View(pixels.data, {{channels}, {pixels.rows, pixels.row_stride}}),
      View(patches, {{channels}, {kPoints, blocking.patches_stride}, {patch_count, channels}}));

  for (int point = 0; point < kPoints; ++point) {
    // A tile's row runs on into the patches of its later segments, so the rows overlap.
    const int64_t depth = SegmentsAt(*this, point) * channels;
    const Gemm gemm = {.input = patches + point * blocking.patches_stride,
                       .rows = tiles,
                       .weights = {isa, depth, filters, packed + PointStart(*this, point)},
                       .output = sums + point * blocking.sums_stride,
                       .input_gap = channels - depth,
                       .more_weights_follow = point + 1 < kPoints};
    gemm.Run(0, gemm.tiles());
    // A value that is not finite reaches every filter's sum, even through a weight of zero.
    for (int64_t tile = 0; tile < tiles; ++tile) {
      if (!std::isfinite(gemm.output[tile * filters])) return false;
    }
  }

  const Matrix<float> output = {sequence.output + first * filters, outputs, filters,
                                x.dilation * filters};
  const Axis axes[] = {{filters}, {outputs, output.row_stride}};
  const bool adds = sequence.residual != nullptr;
  const auto [low, high] = sequence.activation.Bounds();
  TableFor(isa).winograd_1d_back(
      View(sums, {{filters}, {kPoints, blocking.sums_stride}, {tiles, filters}}),
      View(packed, {{filters}}), adds,
      View(adds ? sequence.residual + first * filters : output.data, axes), low, high,
      View(output.data, axes));
  if (!sequence.activation.only_bounds()) Activate(isa, sequence.activation, output);
  return true;
}

}  // namespace ragtime::kernels
