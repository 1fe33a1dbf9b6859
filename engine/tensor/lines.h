// Views a dense tensor as a set of one-dimensional lines that run along one of its axes.

#ifndef RAGTIME_ENGINE_TENSOR_LINES_H_
#define RAGTIME_ENGINE_TENSOR_LINES_H_

#include <cmath>

#include "engine/tensor/shape.h"

namespace ragtime {

// Lines are numbered as the elements of the tensor would be without that axis.
struct Lines {
  Lines(Ints shape, int axis)
      : length(shape[axis]),
        stride(CountElements(shape, axis + 1)),
        count(CountElements(shape, 0, axis) * stride) {}

  // The offset of a line's element `i`.
  int64_t At(int64_t line, int64_t i) const {
    return (line / stride * length + i) * stride + line % stride;
  }

  const int64_t length;
  const int64_t stride;
  const int64_t count;
};

// Returns a > b, in an order that puts NaN above every number.
template <typename T>
bool Above(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_LINES_H_
