#include "engine/model/padded_output.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/padding.h"

namespace ragtime {

absl::StatusOr<PaddedOutput> PaddedOutput::Of(const TensorSpec& spec, std::vector<Tensor> results,
                                              const Options& options) {
  Shape least = results[0].rank() == std::ssize(options.least) ? options.least : Shape();
  for (Tensor& result : results) {
    Shape shape = result.shape();
    if (spec.sequence_axis >= result.rank() || spec.batch_axis >= result.rank() ||
        (spec.batch_axis && shape[*spec.batch_axis] != 1)) {
      return Invalid("shape {} does not have the batch and sequence axes that the settings name",
                     ToString(shape));
    }
    if (spec.batch_axis) shape.erase(shape.begin() + *spec.batch_axis);
    result = result.Reshaped(std::move(shape));
  }
  PaddedOutput output;
  RAGTIME_ASSIGN_OR_RETURN(output.shape_, PaddedShape(results));
  Shape& shape = output.shape_;
  if (spec.batch_axis && !least.empty()) least.erase(least.begin() + *spec.batch_axis);
  for (size_t i = 0; i < least.size(); ++i) shape[i + 1] = std::max(shape[i + 1], least[i]);
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));

  output.sequences_ = std::move(results);
  output.sequence_axis_ = spec.SequenceAxisWithinSequence();
  if (output.sequence_axis_) output.longest_ = shape[*output.sequence_axis_ + 1];
  output.batch_axis_ = options.batch_first ? 0 : spec.batch_axis.value_or(0);
  std::rotate(shape.begin(), shape.begin() + 1, shape.begin() + 1 + output.batch_axis_);
  return output;
}

std::string PaddedOutput::Values(const Tensor& padding) const {
  if (sequences_[0].byte_size() == byte_size())
    return {sequences_[0].data<char>(), static_cast<size_t>(byte_size())};
  std::string bytes(byte_size(), '\0');
  WritePadded(sequences_, shape_, batch_axis_, padding, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

std::string PaddedOutput::Mask() const {
  std::string bytes(CountElements(mask_shape()), '\0');
  WriteMask(sequences_, *sequence_axis_, longest_, DType::kBool,
            reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

}  // namespace ragtime
