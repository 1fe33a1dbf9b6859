#include "engine/tensor/strides.h"

#include <algorithm>

#include "engine/tensor/strided_copy.h"

namespace ragtime {

Strides DenseStrides(Ints shape) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (size_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride *= shape[i];
  }
  return strides;
}

Strides BroadcastStrides(Ints shape, size_t rank) {
  Strides strides = DenseStrides(shape);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) strides[i] = 0;
  }
  strides.insert(strides.begin(), rank - shape.size(), 0);
  return strides;
}

Walk::Walk(Ints shape, std::initializer_list<Ints> operand_strides) : size_(CountElements(shape)) {
  for (size_t i = shape.size(); i-- > 0;) {
    if (shape[i] == 1) continue;
    Axis axis = {shape[i], {}};
    std::ranges::transform(operand_strides, axis.strides.begin(), [i](Ints s) { return s[i]; });
    const auto continues = [&](int64_t outer, int64_t inner) {
      return outer == inner * axes_.back().size;
    };
    if (!axes_.empty() && std::ranges::equal(axis.strides, axes_.back().strides, continues)) {
      axes_.back().size *= axis.size;
    } else {
      axes_.push_back(axis);
    }
  }
  if (axes_.empty()) axes_.push_back({1, {}});
}

void Walk::Visit(int64_t begin, int64_t end, Visitor visit) const {
  if (begin >= end) return;
  Run run = {.position = begin, .steps = axes_[0].strides};
  Shape index(axes_.size());
  const auto advance = [&](size_t axis, int64_t by) {
    index[axis] += by;
    for (int i = 0; i < kMaxOperands; ++i) run.offsets[i] += by * axes_[axis].strides[i];
  };
  // Moves to the position `begin`.
  for (int64_t axis = 0, rest = begin; rest > 0; ++axis) {
    advance(axis, rest % axes_[axis].size);
    rest /= axes_[axis].size;
  }
  while (true) {
    run.count = std::min(axes_[0].size - index[0], end - run.position);
    visit(run);
    run.position += run.count;
    if (run.position == end) return;
    // Resets each axis that has reached its end, and carries into the next one.
    size_t axis = 0;
    do {
      advance(axis, -index[axis]);
      ++axis;
      advance(axis, 1);
    } while (index[axis] == axes_[axis].size);
  }
}

void CopyStrided(Ints shape, int64_t element_bytes, const std::byte* from, Ints from_strides,
                 std::byte* to, Ints to_strides) {
  if (CountElements(shape) == 0) return;
  const StridedCopy copy(shape, element_bytes, from, from_strides, to, to_strides);
  copy.Run(0, copy.blocks().count());
}

void CopyBroadcast(const Tensor& from, Tensor& to) {
  CopyStrided(to.shape(), ElementBytes(to.dtype()), from.data(),
              BroadcastStrides(from.shape(), to.rank()), to.mutable_data(),
              DenseStrides(to.shape()));
}

}  // namespace ragtime
