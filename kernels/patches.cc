#include "kernels/patches.h"

#include <cstdlib>
#include <cstring>

namespace ragtime::kernels {
namespace {

template <int kChunk>
void CopyInChunks(Matrix<const std::byte> from, std::byte* to, int64_t to_stride) {
  const int64_t last = from.columns - kChunk;
  for (int64_t row = 0; row < from.rows; ++row, from.data += from.row_stride, to += to_stride) {
    for (int64_t at = 0; at < last; at += kChunk) std::memcpy(to + at, from.data + at, kChunk);
    std::memcpy(to + last, from.data + last, kChunk);
  }
}

// The rows of a first layer are a few bytes long, and a call of memcpy would cost more than they.
void CopyRows(Matrix<const std::byte> from, std::byte* to, int64_t to_stride) {
  if (from.columns < 8) return CopyInChunks<1>(from, to, to_stride);
  if (from.columns < 16) return CopyInChunks<8>(from, to, to_stride);
  if (from.columns <= 128) return CopyInChunks<16>(from, to, to_stride);
  for (int64_t row = 0; row < from.rows; ++row)
    std::memcpy(to + row * to_stride, &from(row, 0), from.columns);
}

// A stretch of one line of the output, of one image.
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
        CopyRows({from, xs.count, taps * bytes, reads ? x.stride * image.row_stride : 0}, to,
                 to_stride);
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
