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

}  // namespace ragtime::kernels
