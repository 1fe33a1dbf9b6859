#include "engine/model/padded_output.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/padding.h"

namespace ragtime {
namespace {

// Takes the batch axis, which has size 1, out of one item's result.
absl::StatusOr<Tensor> WithoutBatchAxis(const TensorSpec& spec, const Tensor& result) {
  Shape shape = result.shape();
  if (spec.sequence_axis >= result.rank() || spec.batch_axis >= result.rank() ||
      (spec.batch_axis && shape[*spec.batch_axis] != 1)) {
    return Invalid("shape {} does not have the batch and sequence axes that the settings name",
                   ToString(shape));
  }
  if (spec.batch_axis) shape.erase(shape.begin() + *spec.batch_axis);
  return result.Reshaped(std::move(shape));
}

// Grows the shape [N, ...] until it holds a result of `min_shape`, which has the batch axis.
void GrowToHold(const TensorSpec& spec, Shape min_shape, Shape& padded) {
  if (spec.batch_axis) min_shape.erase(min_shape.begin() + *spec.batch_axis);
  for (size_t axis = 0; axis < min_shape.size(); ++axis) {
    padded[axis + 1] = std::max(padded[axis + 1], min_shape[axis]);
  }
}

}  // namespace

absl::StatusOr<PaddedOutput> PaddedOutput::Of(const TensorSpec& spec, std::vector<Tensor> results,
                                              const Options& options) {
  const bool has_min_shape = results[0].rank() == std::ssize(options.min_shape);
  for (Tensor& result : results) {
    RAGTIME_ASSIGN_OR_RETURN(result, WithoutBatchAxis(spec, result));
  }
  RAGTIME_ASSIGN_OR_RETURN(Shape shape, PaddedShape(results));  // It is [N, ...].
  if (has_min_shape) GrowToHold(spec, options.min_shape, shape);
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));

  PaddedOutput output;
  output.sequences_ = std::move(results);
  output.sequence_axis_ = spec.SequenceAxisWithinSequence();
  if (output.sequence_axis_) output.longest_ = shape[*output.sequence_axis_ + 1];
  output.batch_axis_ = options.batch_first ? 0 : spec.batch_axis.value_or(0);
  // This moves N from the front to the batch axis.
  std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + 1 + output.batch_axis_);
  output.shape_ = std::move(shape);
  return output;
}

PaddedOutput PaddedOutput::OfWholeBatch(Tensor result) {
  PaddedOutput output;
  output.shape_ = result.shape();
  output.sequences_.push_back(std::move(result));
  return output;
}

void PaddedOutput::WriteValues(const Tensor& padding, int64_t offset,
                               absl::Span<std::byte> to) const {
  const Tensor& first = sequences_[0];
  const bool first_fills_the_tensor = first.byte_size() == byte_size();
  if (first_fills_the_tensor) {
    std::copy_n(first.data() + offset, to.size(), to.data());
  } else {
    WritePadded(sequences_, shape_, batch_axis_, padding, offset, to);
  }
}

std::string PaddedOutput::Values(const Tensor& padding) const {
  std::string bytes(byte_size(), '\0');
  WriteValues(padding, 0, {reinterpret_cast<std::byte*>(bytes.data()), bytes.size()});
  return bytes;
}

}  // namespace ragtime
