#include "kernels/f32/transpose.h"

#include <algorithm>
#include <cstring>

namespace ragtime::kernels {
namespace {

// Every instruction set has vectors of four floats, so one version serves them all.
using Quad [[gnu::vector_size(16)]] = float;

Quad Load(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof quad);
  return quad;
}

void Store(Quad quad, float* to) { std::memcpy(to, &quad, sizeof quad); }

Quad ZipLow(Quad a, Quad b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); }
Quad ZipHigh(Quad a, Quad b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); }

[[gnu::always_inline]] inline void TransposeSquare(const float* from, int64_t from_stride,
                                                   float* to, int64_t to_stride, int last_row = 3) {
  const Quad a = Load(from);
  const Quad b = Load(from + from_stride);
  const Quad c = Load(from + 2 * from_stride);
  const Quad d = Load(from + last_row * from_stride);
  Store(ZipLow(ZipLow(a, c), ZipLow(b, d)), to);
  Store(ZipHigh(ZipLow(a, c), ZipLow(b, d)), to + to_stride);
  Store(ZipLow(ZipHigh(a, c), ZipHigh(b, d)), to + 2 * to_stride);
  Store(ZipHigh(ZipHigh(a, c), ZipHigh(b, d)), to + 3 * to_stride);
}

}  // namespace

void CopyTransposed(Matrix<const float> from, Matrix<float> to) {
  if (from.rows == 3 && from.column_stride == 1 && to.column_stride == 1 && to.row_stride == 3) {
    // These are an image's three colour planes. Each pixel's fourth float is overwritten by the
    // next pixel.
    for (; from.columns > 4; from.columns -= 4, from.data += 4, to.data += 12) {
      TransposeSquare(from.data, from.row_stride, to.data, 3, 2);
    }
  }
  if (from.column_stride != 1 || to.column_stride != 1 || from.rows < 4 || from.columns < 4) {
    if (from.columns < from.rows) {  // The inner loop is then the longer one.
      from = from.Transposed();
      to = to.Transposed();
    }
    for (int64_t i = 0; i < from.rows; ++i) {
      for (int64_t j = 0; j < from.columns; ++j) to(j, i) = from(i, j);
    }
    return;
  }
  // The squares of a strip write whole cache lines. The last squares overlap those before them.
  constexpr int64_t kStrip = 16;
  for (int64_t top = 0; top < from.rows; top += kStrip) {
    const int64_t bottom = std::min(top + kStrip, from.rows);
    for (int64_t column = 0; column < from.columns; column += 4) {
      const int64_t j = std::min(column, from.columns - 4);
      for (int64_t row = top; row < bottom; row += 4) {
        const int64_t i = std::min(row, from.rows - 4);
        TransposeSquare(&from(i, j), from.row_stride, &to(j, i), to.row_stride);
      }
    }
  }
}

void InterleaveColours(const uint8_t* planes, int64_t pixels, uint8_t* to) {
  const auto word = [=](int64_t i) -> uint32_t {
    return planes[i] | planes[pixels + i] << 8 | planes[2 * pixels + i] << 16;
  };
  // Each pixel's fourth byte is overwritten by the next pixel.
  constexpr int kChunk = 64;
  int64_t done = 0;
  for (uint32_t words[kChunk]; done + kChunk < pixels; done += kChunk) {
#pragma omp simd
    for (int i = 0; i < kChunk; ++i) words[i] = word(done + i);
#pragma GCC unroll 8
    for (int i = 0; i < kChunk; ++i) std::memcpy(to + 3 * (done + i), &words[i], 4);
  }
  for (; done < pixels; ++done) {
    const uint32_t last = word(done);
    std::memcpy(to + 3 * done, &last, 3);
  }
}

}  // namespace ragtime::kernels
