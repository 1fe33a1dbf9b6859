#include "engine/tensor/blocks.h"

#include <algorithm>

#include "kernels/tiling.h"

namespace ragtime {

Blocks::Blocks(Axes axes, int64_t most_elements, int64_t most_columns) : axes_(std::move(axes)) {
  if (axes_.size() < 2) axes_.push_back({1, {}});
  columns_ = std::min(axes_[0].size, most_columns);
  rows_ = std::min(axes_[1].size, most_elements / columns_);
  across_ = kernels::CeilDiv(axes_[0].size, columns_);
  down_ = kernels::CeilDiv(axes_[1].size, rows_);
  count_ = across_ * down_;
  for (size_t i = 2; i < axes_.size(); ++i) count_ *= axes_[i].size;
}

Blocks::Block Blocks::operator[](int64_t number) const {
  const int64_t column = number % across_ * columns_;
  const int64_t row = number / across_ % down_ * rows_;
  int64_t plane = number / across_ / down_;
  Block block = {.position = (plane * axes_[1].size + row) * axes_[0].size + column,
                 .rows = std::min(rows_, axes_[1].size - row),
                 .columns = std::min(columns_, axes_[0].size - column)};
  const auto advance = [&](size_t axis, int64_t by) {
    for (int i = 0; i < Walk::kMaxOperands; ++i) block.offsets[i] += by * axes_[axis].strides[i];
  };
  advance(0, column);
  advance(1, row);
  for (size_t axis = 2; plane > 0; ++axis) {
    advance(axis, plane % axes_[axis].size);
    plane /= axes_[axis].size;
  }
  return block;
}

}  // namespace ragtime
