#include "kernels/f32/patches.h"

#include <cstdlib>

#include "kernels/copy.h"

namespace ragtime::kernels {
namespace {

// Gathers the patches of one stretch of one output line, within one image.
void GatherStretch(const Windows& windows, Matrix<const std::byte> image, const std::byte* padding,
                   int64_t line, const Stretch& xs, std::byte* to, int64_t to_stride) {
  const auto& [z, y, x] = windows;
  const int64_t bytes = image.columns;
  const bool adjacent = x.dilation == 1 && image.row_stride == bytes;
  for (int64_t kz = 0; kz < z.kernel; ++kz) {
    for (int64_t ky = 0; ky < y.kernel; ++ky) {
      const int64_t iz = z.At(line / y.output, kz), iy = y.At(line % y.output, ky);
      const bool inside = iz >= 0 && iz < z.input && iy >= 0 && iy < y.input;
      for (int64_t kx = 0, taps = 1; kx < x.kernel; kx += taps, to += taps * bytes) {
        const bool reads = inside && kx >= xs.taps.first && kx < xs.taps.last;
        taps = reads && adjacent ? xs.taps.count() : 1;
        const std::byte* from =
            reads ? &image((iz * y.input + iy) * x.input + x.At(xs.first, kx), 0) : padding;
        CopyRows<std::byte>({from, xs.count, taps * bytes, reads ? x.stride * image.row_stride : 0},
                            to, to_stride);
      }
    }
  }
}

// Adds one line of the patches of one stretch to one line of the image.
void AddStretch(const WindowAxis& x, const Stretch& xs, Matrix<const float> patches,
                Matrix<float> line) {
  const bool adjacent = x.dilation == 1 && line.row_stride == line.columns;
  const int64_t taps = adjacent ? xs.taps.count() : 1, floats = taps * line.columns;
  for (int64_t row = 0; row < xs.count; ++row) {
    for (int64_t kx = xs.taps.first; kx < xs.taps.last; kx += taps) {
      const float* from = &patches(row, kx * line.columns);
      float* to = &line(x.At(xs.first + row, kx), 0);
#pragma omp simd
      for (int64_t i = 0; i < floats; ++i) to[i] += from[i];
    }
  }
}

}  // namespace

void GatherPatches(const Windows& windows, Matrix<const std::byte> images, const std::byte* padding,
                   int64_t first, Matrix<std::byte> patches) {
  const int64_t width = windows.x.output;
  const int64_t lines = windows.z.output * windows.y.output;
  for (int64_t row = 0; row < patches.rows;) {
    const auto [line, begin] = std::div(first + row, width);
    const Stretch xs(windows.x, begin, std::min(width, begin + patches.rows - row));
    Matrix<const std::byte> image = images;
    image.data += line / lines * windows.input_pixels() * images.row_stride;
    GatherStretch(windows, image, padding, line % lines, xs, &patches(row, 0), patches.row_stride);
    row += xs.count;
  }
}

void AddPatches(const Windows& windows, Matrix<const float> patches, int64_t first,
                Matrix<float> image) {
  const auto& [z, y, x] = windows;
  for (int64_t row = 0; row < patches.rows;) {
    const auto [line, begin] = std::div(first + row, x.output);
    const auto [oz, oy] = std::div(line, y.output);
    const Stretch xs(x, begin, std::min(x.output, begin + patches.rows - row));
    const WindowAxis::Taps zs = z.Inside(oz), ys = y.Inside(oy);
    for (int64_t kz = zs.first; kz < zs.last; ++kz) {
      for (int64_t ky = ys.first; ky < ys.last; ++ky) {
        const int64_t tap = (kz * y.kernel + ky) * x.kernel;
        const int64_t pixel = (z.At(oz, kz) * y.input + y.At(oy, ky)) * x.input;
        AddStretch(x, xs,
                   {&patches(row, tap * image.columns), xs.count, x.kernel * image.columns,
                    patches.row_stride},
                   {&image(pixel, 0), x.input, image.columns, image.row_stride});
      }
    }
    row += xs.count;
  }
}

}  // namespace ragtime::kernels
