#include "engine/tensor/strided_copy.h"

#include <algorithm>

#include "kernels/copy.h"
#include "kernels/f32/transpose.h"

namespace ragtime {
namespace {

using kernels::Matrix;

enum Operand { kFrom, kTo };

constexpr int64_t kBlockBytes = 16 << 10;
// A transposed block is about this wide and this high, so that it uses whole cache lines on both
// sides.
constexpr int64_t kSquareSide = 64;
constexpr int64_t kFewElements = 64;

// Chooses the axis of the blocks' rows. Their columns run along the last axis.
Blocks CutUp(const Walk& walk, int64_t element_bytes) {
  const int64_t most_elements = kBlockBytes / element_bytes;
  Blocks::Axes axes(walk.axes().begin(), walk.axes().end());
  if (axes.size() == 1) return {std::move(axes), most_elements, most_elements};

  auto* const rows = axes.begin() + 1;
  auto* const dense = std::find_if(rows, axes.end(),
                                   [](const Walk::Axis& axis) { return axis.strides[kFrom] == 1; });
  const bool transposes = axes[0].strides[kFrom] > 1 && dense != axes.end();
  if (transposes) std::rotate(rows, dense, dense + 1);
  if (axes[0].size * rows->size < kFewElements) {
    auto* const longest = std::ranges::max_element(rows, axes.end(), {}, &Walk::Axis::size);
    std::rotate(rows, longest, longest + 1);
  }
  const int64_t most_columns =
      transposes ? std::max(kSquareSide, most_elements / rows->size) : most_elements;
  return {std::move(axes), most_elements, most_columns};
}

template <typename Float, typename T>
Matrix<Float> AsFloats(Matrix<T> matrix) {
  return {reinterpret_cast<Float*>(matrix.data), matrix.rows, matrix.columns, matrix.row_stride,
          matrix.column_stride};
}

}  // namespace

template <typename T>
void CopyMatrix(Matrix<const T> from, Matrix<T> to) {
  constexpr int64_t kFewColumns = 4;
  if (to.column_stride == 1 && from.column_stride == 1) {
    kernels::CopyRows(from, to.data, to.row_stride);
    return;
  }
  if (to.column_stride == 1 && from.column_stride == 0 && from.columns >= kFewColumns) {
    for (int64_t row = 0; row < from.rows; ++row) {
      const T value = from(row, 0);
      T* const run = &to(row, 0);
#pragma omp simd
      for (int64_t i = 0; i < from.columns; ++i) run[i] = value;
    }
    return;
  }
  if (sizeof(T) == sizeof(float) && to.column_stride == 1 && from.row_stride == 1) {
    kernels::CopyTransposed(AsFloats<const float>(from.Transposed()), AsFloats<float>(to));
    return;
  }
  if (from.columns < kFewColumns && from.rows > from.columns) {
    from = from.Transposed();
    to = to.Transposed();
  }
  for (int64_t row = 0; row < from.rows; ++row) {
    for (int64_t column = 0; column < from.columns; ++column) to(row, column) = from(row, column);
  }
}

template void CopyMatrix(Matrix<const uint8_t>, Matrix<uint8_t>);
template void CopyMatrix(Matrix<const uint16_t>, Matrix<uint16_t>);
template void CopyMatrix(Matrix<const uint32_t>, Matrix<uint32_t>);
template void CopyMatrix(Matrix<const uint64_t>, Matrix<uint64_t>);

StridedCopy::StridedCopy(Ints shape, int64_t element_bytes, const std::byte* from,
                         Ints from_strides, std::byte* to, Ints to_strides)
    : blocks_(CutUp(Walk(shape, {from_strides, to_strides}), element_bytes)),
      element_bytes_(element_bytes),
      from_(from),
      to_(to) {}

void StridedCopy::Run(int64_t first_block, int64_t last_block) const {
  DispatchOnSize(element_bytes_, [&]<typename T>(T) {
    for (int64_t number = first_block; number < last_block; ++number) {
      const Blocks::Block block = blocks_[number];
      CopyMatrix(blocks_.Of(block, kFrom, reinterpret_cast<const T*>(from_)),
                 blocks_.Of(block, kTo, reinterpret_cast<T*>(to_)));
    }
  });
}

}  // namespace ragtime
