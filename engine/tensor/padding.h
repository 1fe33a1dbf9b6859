// Turns items of different shapes into one padded tensor and a mask: the only place where padding
// exists.

#ifndef ENGINE_TENSOR_PADDING_H_
#define ENGINE_TENSOR_PADDING_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// A scalar of type `dtype`, or an error if that type cannot hold `value`.
absl::StatusOr<Tensor> PaddingScalar(DType dtype, double value);

// [N, the largest size of each axis...]. There must be at least one item.
absl::StatusOr<Shape> PaddedShape(absl::Span<const Tensor> items);

// Writes a tensor of the `padded` shape, with each item at the start of every axis.
void WritePadded(absl::Span<const Tensor> items, Ints padded, const Tensor& padding, std::byte* to);

// Writes [N, longest] bools, which are true within each item's length along its `axis`.
void WriteMask(absl::Span<const Tensor> items, int axis, int64_t longest, std::byte* to);

}  // namespace ragtime

#endif  // ENGINE_TENSOR_PADDING_H_
