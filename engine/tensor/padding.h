// Turns items of different shapes into one padded tensor and a mask: the only place where padding
// exists.

#ifndef RAGTIME_ENGINE_TENSOR_PADDING_H_
#define RAGTIME_ENGINE_TENSOR_PADDING_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// A scalar of type `dtype`, or an error if that type cannot hold `value`.
absl::StatusOr<Tensor> PaddingScalar(DType dtype, double value);

// [N, the largest size of each axis...]. There must be at least one item.
absl::StatusOr<Shape> PaddedShape(absl::Span<const Tensor> items);

// Writes a tensor of the `padded` shape, which has its N at `batch_axis`. Each item lies at the
// start of every other axis.
void WritePadded(absl::Span<const Tensor> items, Ints padded, int batch_axis, const Tensor& padding,
                 std::byte* to);

// Writes [N, longest] elements: 1 within each item's length along its `axis`, and else 0.
void WriteMask(absl::Span<const Tensor> items, int axis, int64_t longest, DType dtype,
               std::byte* to);

// These fail unless a length, or each of a list, is from 0 to `steps`.
absl::Status CheckLength(int64_t length, int64_t steps);
absl::Status CheckLengths(const Tensor& lengths, int64_t steps);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_PADDING_H_
