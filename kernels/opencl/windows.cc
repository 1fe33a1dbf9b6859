#include "kernels/opencl/windows.h"

#include "base/status.h"
#include "halide/dense_floats.h"
#include "halide/dense_halves.h"
#include "halide/depthwise_floats.h"
#include "halide/depthwise_halves.h"
#include "halide/pool_floats.h"
#include "halide/pool_halves.h"
#include "kernels/opencl/generated.h"
#include "kernels/tiling.h"

namespace ragtime::opencl {
namespace {

// Packed weights are a matrix for each group: a row of biases, and then a row for each channel of
// each tap. Depthwise filters all stand side by side in one such matrix.
int64_t RowWidth(const Filters& shape) {
  return shape.depthwise() ? shape.groups * shape.filters
                           : kernels::RoundUp(shape.filters, kProductColumns);
}
int64_t MatrixSize(const Filters& shape) {
  return (1 + shape.taps * shape.channels) * RowWidth(shape);
}

// Launches a generator whose first inputs are a WindowInputs.
template <typename Function, typename... Arguments>
absl::Status Slide(Device& device, const Images& images, Function function, int64_t groups,
                   int64_t columns, Arguments&&... arguments) {
  std::vector<int64_t> table;
  int64_t pixels = 0;
  kernels::Windows most;
  for (const auto& [count, windows, input_offset, residual_offset] : images.items) {
    table.insert(table.end(), {pixels, input_offset, residual_offset});
    for (const kernels::WindowAxis& axis : {windows.y, windows.x}) {
      // A last window may stick out by up to a stride.
      const int64_t end = axis.input + axis.pad_end;
      if (axis.pad_begin + end + axis.stride > INT32_MAX)
        return Unsupported("its windows are too large for OpenCL");
      table.insert(table.end(), {axis.input, axis.output, axis.pad_begin, end});
    }
    pixels += count * windows.output_pixels();
    if (windows.taps() >= most.taps()) most = windows;
  }
  RAGTIME_ASSIGN_OR_RETURN(const Memory fields, UploadTable(device, table));
  return Launch(
      device, function,
      DeviceView(fields, {{kWindowFields}, {std::ssize(images.items), kWindowFields}}),
      most.y.kernel, most.y.stride, most.y.dilation, most.x.kernel, most.x.stride, most.x.dilation,
      columns, groups, pixels, Flat(images.input), std::forward<Arguments>(arguments)...,
      DeviceView(images.output, {{columns}, {groups, columns}, {pixels, groups * columns}}));
}

}  // namespace

int64_t Filters::PackedSize() const { return MatrixSize(*this) * (depthwise() ? 1 : groups); }

int64_t Filters::WeightPlace(int64_t filter, int64_t tap, int64_t channel) const {
  return BiasPlace(filter) + (1 + tap * channels + channel) * RowWidth(*this);
}

int64_t Filters::BiasPlace(int64_t filter) const {
  return depthwise() ? filter : filter / filters * MatrixSize(*this) + filter % filters;
}

absl::Status Convolution::Run(Device& device) const {
  const bool halves = images.storage == Storage::kHalves;
  const auto run = [&](auto function, int64_t groups, int64_t columns) {
    // The kernel reads the first element of what is left out.
    return Slide(device, images, function, groups, columns, filters.groups * filters.channels,
                 Flat(weights), residual != nullptr, Flat(residual != nullptr ? residual : weights),
                 static_cast<int>(activation.function), activation.alpha, activation.beta,
                 Flat(slopes != nullptr ? slopes : weights));
  };
  if (filters.depthwise())
    return run(halves ? depthwise_halves : depthwise_floats, 1, RowWidth(filters));
  return run(halves ? dense_halves : dense_floats, filters.groups, filters.filters);
}

absl::Status RunPool(Device& device, const Images& images, int64_t channels, Pooling pooling) {
  return Slide(device, images, images.storage == Storage::kHalves ? pool_halves : pool_floats, 1,
               channels, channels, static_cast<int>(pooling));
}

}  // namespace ragtime::opencl
