// Turns items of different shapes into one padded tensor and a mask.

#ifndef RAGTIME_ENGINE_TENSOR_PADDING_H_
#define RAGTIME_ENGINE_TENSOR_PADDING_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// Returns a scalar of type `dtype`, or an error if that type cannot hold `value`.
absl::StatusOr<Tensor> PaddingScalar(DType dtype, double value);

// Returns the number of items, followed by the largest size that any item has along each axis.
// There must be at least one item.
absl::StatusOr<Shape> PaddedShape(absl::Span<const Tensor> items);

// Fills `to` with the bytes of a padded tensor, from byte `offset` on. The tensor has the `padded`
// shape, with one item at each index of `batch_axis`. Along every other axis, the item's elements
// come first and the padding follows.
void WritePadded(absl::Span<const Tensor> items, Ints padded, int batch_axis, const Tensor& padding,
                 int64_t offset, absl::Span<std::byte> to);

// Writes a mask of shape [items, longest]. It is 1 up to each item's size along `axis`, and then 0.
void WriteMask(absl::Span<const Tensor> items, int axis, int64_t longest, DType dtype,
               std::byte* to);

// These fail unless the length, or each of the lengths, is between 0 and `steps` inclusive.
absl::Status CheckLength(int64_t length, int64_t steps);
absl::Status CheckLengths(const Tensor& lengths, int64_t steps);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_PADDING_H_
