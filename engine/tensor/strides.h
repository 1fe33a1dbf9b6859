// Strided iteration over tensors. Broadcasts, transposes, slices and padding are all built on it.

#ifndef RAGTIME_ENGINE_TENSOR_STRIDES_H_
#define RAGTIME_ENGINE_TENSOR_STRIDES_H_

#include <array>
#include <cstddef>
#include <initializer_list>

#include "absl/functional/function_ref.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

using Strides = Shape;  // In elements.

Strides DenseStrides(Ints shape);

// The strides with which a dense tensor of `shape` reads as if it were broadcast to `rank` axes.
Strides BroadcastStrides(Ints shape, size_t rank);

// Visits the positions of a shape in row-major order, while keeping an offset into each of several
// operands. It merges axes wherever all operands allow it, so that runs are as long as possible.
class Walk {
 public:
  static constexpr int kMaxOperands = 3;
  using Offsets = std::array<int64_t, kMaxOperands>;

  // A run of `count` consecutive positions that starts at `position`. Operand i starts at
  // offsets[i], and advances by steps[i] for each position.
  struct Run {
    int64_t position;
    int64_t count;
    Offsets offsets;
    Offsets steps;
  };
  using Visitor = absl::FunctionRef<void(const Run&)>;

  struct Axis {
    int64_t size;
    Offsets strides;
  };

  Walk(Ints shape, std::initializer_list<Ints> operand_strides);

  int64_t size() const { return size_; }
  absl::Span<const Axis> axes() const { return axes_; }
  void Visit(Visitor visit) const { Visit(0, size_, visit); }
  void Visit(int64_t begin, int64_t end, Visitor visit) const;

 private:
  absl::InlinedVector<Axis, 4> axes_;  // Innermost first; never empty.
  int64_t size_;
};

// Copies the elements of `shape` between two strided places that do not overlap.
void CopyStrided(Ints shape, int64_t element_bytes, const std::byte* from, Ints from_strides,
                 std::byte* to, Ints to_strides);

// Fills `to` with `from`, which broadcasts to its shape.
void CopyBroadcast(const Tensor& from, Tensor& to);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_STRIDES_H_
