#include "engine/model/padded_output.h"

#include "base/status.h"
#include "engine/tensor/padding.h"

namespace ragtime {

absl::StatusOr<PaddedOutput> PaddedOutput::Of(const Port& port, std::vector<Tensor> results) {
  for (Tensor& result : results) {
    Shape shape = result.shape();
    if (port.sequence_axis >= result.rank() || port.batch_axis >= result.rank() ||
        (port.batch_axis && shape[*port.batch_axis] != 1)) {
      return Invalid("shape {} does not have the batch and sequence axes that the settings name",
                     ToString(shape));
    }
    if (port.batch_axis) shape.erase(shape.begin() + *port.batch_axis);
    result = result.Reshaped(std::move(shape));
  }
  PaddedOutput output;
  RAGTIME_ASSIGN_OR_RETURN(output.shape_, PaddedShape(results));
  output.sequences_ = std::move(results);
  if (const auto axis = port.SequenceAxisWithinSequence()) output.sequence_axis_ = *axis + 1;
  return output;
}

std::string PaddedOutput::Values(const Tensor& padding) const {
  std::string bytes(byte_size(), '\0');
  WritePadded(sequences_, shape_, padding, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

std::string PaddedOutput::Mask() const {
  const int64_t longest = shape_[*sequence_axis_];
  std::string bytes(mask_size(), '\0');
  WriteMask(sequences_, *sequence_axis_ - 1, longest, reinterpret_cast<std::byte*>(bytes.data()));
  return bytes;
}

}  // namespace ragtime
