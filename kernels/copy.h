#ifndef RAGTIME_KERNELS_COPY_H_
#define RAGTIME_KERNELS_COPY_H_

#include <cstddef>
#include <cstring>

#include "kernels/matrix.h"

namespace ragtime::kernels {

// Copies rows of kHalf to 2 * kHalf bytes, each as two halves that may overlap.
template <int kHalf>
void CopyInHalves(Matrix<const std::byte> from, std::byte* to, int64_t to_stride) {
  const int64_t last = from.columns - kHalf;
  for (int64_t row = 0; row < from.rows; ++row, from.data += from.row_stride, to += to_stride) {
    std::memcpy(to, from.data, kHalf);
    std::memcpy(to + last, from.data + last, kHalf);
  }
}

// Copies rows that are contiguous and not empty. Rows are often so short that calling memcpy for
// each would cost more than the copy.
template <typename T>
void CopyRows(Matrix<const T> rows, T* target, int64_t target_stride) {
  constexpr int64_t kBytes = sizeof(T);
  const Matrix<const std::byte> from = {reinterpret_cast<const std::byte*>(rows.data), rows.rows,
                                        rows.columns * kBytes, rows.row_stride * kBytes};
  auto* to = reinterpret_cast<std::byte*>(target);
  const int64_t to_stride = target_stride * kBytes;
  if (from.columns < 2) return CopyInHalves<1>(from, to, to_stride);
  if (from.columns < 4) return CopyInHalves<2>(from, to, to_stride);
  if (from.columns < 8) return CopyInHalves<4>(from, to, to_stride);
  if (from.columns < 16) return CopyInHalves<8>(from, to, to_stride);
  if (from.columns <= 32) return CopyInHalves<16>(from, to, to_stride);
  if (from.columns <= 64) return CopyInHalves<32>(from, to, to_stride);
  if (from.columns <= 128) return CopyInHalves<64>(from, to, to_stride);
  for (int64_t row = 0; row < from.rows; ++row)
    std::memcpy(to + row * to_stride, &from(row, 0), from.columns);
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_COPY_H_
