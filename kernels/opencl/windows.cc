#include "kernels/opencl/windows.h"

#include <algorithm>

#include "base/status.h"
#include "kernels/tiling.h"

namespace ragtime::opencl {
namespace {

using kernels::CeilDiv;

// Packed weights are a matrix for each group: a row of biases, and then a row for each channel of
// each tap. Depthwise filters all stand side by side in one such matrix.
int64_t RowWidth(const Filters& shape) {
  return kernels::RoundUp(shape.depthwise() ? shape.groups * shape.filters : shape.filters, kQuad);
}
int64_t MatrixSize(const Filters& shape) {
  return (1 + shape.taps * shape.channels) * RowWidth(shape);
}

// The first two arguments of a kernel that slides windows over images.
struct WindowTable {
  Table table;
  WindowArgument shared = {};
  bool inputs_are_aligned = true;  // Whether every item starts at a whole quad.
  bool residuals_are_aligned = true;
};

bool SameAxis(const kernels::WindowAxis& a, const kernels::WindowAxis& b) {
  return a.input == b.input && a.output == b.output && a.pad_begin == b.pad_begin &&
         a.pad_end == b.pad_end;
}

// Items of one size that lie back to back share a row. So the table of a product, or of images of a
// fixed size, is the same for every minibatch.
WindowTable Tabulate(const Images& images, int64_t channels, int64_t residual_columns) {
  WindowTable result;
  Table& table = result.table;
  const auto axis_of = [&](const kernels::WindowAxis& axis) {
    // A last window may stick out by up to a stride, and that position must fit in an int too.
    table.Int(axis.pad_begin + axis.input + axis.pad_end + axis.stride);
    return ImageAxis{table.Int(axis.input), table.Int(axis.output), table.Int(axis.pad_begin),
                     table.Int(axis.input + axis.pad_end)};
  };
  const auto follows = [&](const Images::Item& a, const Images::Item& b) {
    return SameAxis(a.windows.y, b.windows.y) && SameAxis(a.windows.x, b.windows.x) &&
           b.input_offset == a.input_offset + a.count * a.windows.input_pixels() * channels &&
           b.residual_offset ==
               a.residual_offset + a.count * a.windows.output_pixels() * residual_columns;
  };

  int64_t pixels = 0;
  kernels::Windows largest;
  const Images::Item* previous = nullptr;
  for (const Images::Item& item : images.items) {
    if (previous == nullptr || !follows(*previous, item)) {
      table.AddRow(ImageRow{table.Int(pixels), table.Int(item.input_offset),
                            table.Int(item.residual_offset), axis_of(item.windows.y),
                            axis_of(item.windows.x)});
    }
    previous = &item;
    pixels += item.count * item.windows.output_pixels();
    if (item.windows.taps() >= largest.taps()) largest = item.windows;
    if (item.input_offset % kQuad != 0) result.inputs_are_aligned = false;
    if (item.residual_offset % kQuad != 0) result.residuals_are_aligned = false;
  }
  const auto& [z, y, x] = largest;
  result.shared = {table.Int(y.kernel), table.Int(y.stride), table.Int(y.dilation),
                   table.Int(x.kernel), table.Int(x.stride), table.Int(x.dilation),
                   table.Int(channels), table.Int(pixels)};
  return result;
}

int64_t CountTiles(const Tile& tile, const Filters& filters, int64_t pixels) {
  return CeilDiv(pixels, tile.rows) * CeilDiv(filters.filters, tile.columns) * filters.groups;
}

// A larger tile loads less for each sum, but there must be enough tiles for every compute unit.
Tile ChooseTile(const Filters& filters, int64_t pixels, int64_t compute_units) {
  const auto tiles = [&](const Tile& tile) { return CountTiles(tile, filters, pixels); };
  if (filters.filters <= kNarrowTile.columns) {
    return tiles(kNarrowTile) >= compute_units ? kNarrowTile : kSmallTile;
  }
  if (tiles(kLargeTile) >= 2 * compute_units) return kLargeTile;
  return tiles(kMediumTile) >= compute_units ? kMediumTile : kSmallTile;
}

Program ProgramFor(const Images& images, Program::Source source, std::string definitions = "") {
  return {source, images.storage, std::move(definitions), images.takes_image_memory};
}

Stream::Kernel DenseKernel(const Images& images, const Tile& tile) {
  std::string definitions =
      fmt::format("-D TILE_ROWS={} -D TILE_COLUMNS={} -D THREAD_ROWS={} -D THREAD_COLUMNS={}",
                  tile.rows, tile.columns, tile.thread_rows, tile.thread_columns);
  const int threads = (tile.rows / tile.thread_rows) * (tile.columns / tile.thread_columns);
  return {ProgramFor(images, Program::Source::kConvolution, std::move(definitions)), "convolve",
          threads};
}

}  // namespace

int64_t Filters::PackedSize() const { return MatrixSize(*this) * (depthwise() ? 1 : groups); }

int64_t Filters::WeightPlace(int64_t filter, int64_t tap, int64_t channel) const {
  return BiasPlace(filter) + (1 + tap * channels + channel) * RowWidth(*this);
}

int64_t Filters::BiasPlace(int64_t filter) const {
  return depthwise() ? filter : filter / filters * MatrixSize(*this) + filter % filters;
}

absl::Status Convolution::Run(Stream& stream) const {
  const int64_t channels = filters.groups * filters.channels;
  const int64_t columns = filters.groups * filters.filters;
  WindowTable windows = Tabulate(images, channels, residual != nullptr ? columns : 0);
  const int64_t pixels = windows.shared.pixels;
  // The two kernels have the same parameters, and the dense one has two more.
  const auto launch = [&](const Stream::Kernel& kernel, int64_t threads, bool reads_quads,
                          auto... more) {
    return stream.Launch(kernel, threads, windows.table, windows.shared,
                         Stream::Source{images.input}, windows.inputs_are_aligned && reads_quads,
                         Stream::Source{weights}, Stream::Source{residual}, residual != nullptr,
                         windows.residuals_are_aligned && filters.writes_quads(),
                         ArgumentFor(activation), slopes, Stream::Sink{images.output}, columns,
                         filters.writes_quads() && !(is_partial && images.takes_image_memory),
                         more...);
  };

  if (filters.depthwise()) {
    return launch({ProgramFor(images, Program::Source::kDepthwise), "convolve_depthwise"},
                  pixels * CeilDiv(columns, kQuad), filters.writes_quads() && columns == channels);
  }

  if (images.items.empty()) {  // A later minibatch may take any of the tiles.
    for (const Tile& each : kTiles) {
      RAGTIME_RETURN_IF_ERROR(stream.Fits(DenseKernel(images, each)).status());
    }
  }
  // The kernel cannot step through no channels, but it can step through no taps.
  if (filters.channels == 0) windows.shared.kernel_y = 0;
  Tile chosen = tile.value_or(ChooseTile(filters, pixels, stream.device().info().compute_units));
  RAGTIME_ASSIGN_OR_RETURN(const bool fits, stream.Fits(DenseKernel(images, chosen)));
  if (!fits) chosen = kSmallTile;
  const Stream::Kernel kernel = DenseKernel(images, chosen);
  return launch(kernel, CountTiles(chosen, filters, pixels) * kernel.threads_in_group,
                filters.channels % kQuad == 0, std::max<int64_t>(filters.channels, 1),
                filters.filters);
}

absl::Status RunPool(Stream& stream, const Images& images, int64_t channels, Pooling pooling) {
  const WindowTable windows = Tabulate(images, channels, /*residual_columns=*/0);
  const int64_t lanes = images.takes_image_memory ? kQuad : 1;
  return stream.Launch({ProgramFor(images, Program::Source::kPool), "pool"},
                       windows.shared.pixels * channels / lanes, windows.table, windows.shared,
                       Stream::Source{images.input}, static_cast<int>(pooling),
                       Stream::Sink{images.output});
}

}  // namespace ragtime::opencl
