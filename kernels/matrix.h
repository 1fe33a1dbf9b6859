#ifndef RAGTIME_KERNELS_MATRIX_H_
#define RAGTIME_KERNELS_MATRIX_H_

#include <cstdint>

namespace ragtime::kernels {

// A view of a matrix, which does not own its memory. Strides count elements, and a stride of 0
// repeats a row or a column.
template <typename T>
struct Matrix {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = columns;
  int64_t column_stride = 1;

  T& operator()(int64_t row, int64_t column) const {
    return data[row * row_stride + column * column_stride];
  }
  // Reinterprets a matrix of bytes, whose rows are contiguous, as a matrix of wider elements.
  template <typename Wide>
  Matrix<Wide> As() const {
    constexpr int64_t kBytes = sizeof(Wide);
    return {reinterpret_cast<Wide*>(data), rows, columns / kBytes, row_stride / kBytes};
  }
  Matrix Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_MATRIX_H_
