// Cuts the positions of a Walk into rectangles. A loop then pays its overhead once for a block,
// even if its runs are short, and threads can take blocks by number.

#ifndef RAGTIME_ENGINE_TENSOR_BLOCKS_H_
#define RAGTIME_ENGINE_TENSOR_BLOCKS_H_

#include "engine/tensor/strides.h"
#include "kernels/matrix.h"

namespace ragtime {

class Blocks {
 public:
  using Axes = absl::InlinedVector<Walk::Axis, 4>;

  struct Block {
    int64_t position;  // The place of the first element in row-major order.
    int64_t rows;
    int64_t columns;
    Walk::Offsets offsets;
  };

  // The axes come innermost first, and none may be empty. A block's columns run along the first,
  // and its rows along the second. If `most_columns` is `most_elements`, the positions of each
  // block are consecutive.
  Blocks(Axes axes, int64_t most_elements, int64_t most_columns);

  int64_t count() const { return count_; }
  int64_t elements_in_each() const { return rows_ * columns_; }  // Those at an edge have fewer.
  Block operator[](int64_t number) const;

  // The elements of one operand in a block.
  template <typename T>
  kernels::Matrix<T> Of(const Block& block, int operand, T* data) const {
    return {data + block.offsets[operand], block.rows, block.columns, axes_[1].strides[operand],
            axes_[0].strides[operand]};
  }

 private:
  Axes axes_;
  int64_t columns_;
  int64_t rows_;
  int64_t across_;  // The number of blocks along the first axis.
  int64_t down_;
  int64_t count_;
};

// Calls `visit` with an unsigned integer of `bytes` bytes, which is 1, 2, 4 or 8.
template <typename Visitor>
void DispatchOnSize(int64_t bytes, const Visitor& visit) {
  if (bytes == 1) return visit(uint8_t{});
  if (bytes == 2) return visit(uint16_t{});
  if (bytes == 4) return visit(uint32_t{});
  visit(uint64_t{});
}

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_BLOCKS_H_
