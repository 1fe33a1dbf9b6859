#include "engine/executor/control_flow/scan_output.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/strings.h"

namespace ragtime {

absl::Status ScanOutput::Add(Tensor slice, Arena& arena,
                             const std::shared_ptr<MemoryBudget>& budget) {
  Shape grown = slice.shape();
  if (!is_joined_) grown.insert(grown.begin(), 1);
  if (grown.empty()) return Invalid("scalars have no axis to be joined along");
  const int64_t used = shape_.empty() ? 0 : CountElements(shape_);
  if (!shape_.empty()) {
    const Ints had = Ints(shape_).subspan(1);
    if (Ints(grown).subspan(1) != had) {
      return Invalid("an iteration adds shape {} to an output that has had {}",
                     ToString(slice.shape()), ToString(is_joined_ ? Ints(shape_) : had));
    }
    grown[0] += shape_[0];
  }
  RAGTIME_RETURN_IF_ERROR(CheckShape(grown));

  if (slice.dtype() == DType::kString) {
    RAGTIME_ASSIGN_OR_RETURN(slice, WithOwnStrings(slice, arena, budget));
    records_.push_back(slice.buffer());
  }
  const int64_t used_bytes = used * ElementBytes(slice.dtype());
  if (!room_.present() || used + slice.size() > room_.size()) {
    RAGTIME_ASSIGN_OR_RETURN(
        Tensor larger, Tensor::Allocate(slice.dtype(), {2 * used + slice.size()}, arena, budget));
    if (used > 0) std::copy_n(room_.data(), used_bytes, larger.mutable_data());
    room_ = std::move(larger);
  }
  std::copy_n(slice.data(), slice.byte_size(), room_.mutable_data() + used_bytes);
  shape_ = std::move(grown);
  return absl::OkStatus();
}

Tensor ScanOutput::Whole(absl::FunctionRef<ValueInfo()> infer_slice) const {
  if (!shape_.empty()) return room_.Reshaped(shape_);
  const ValueInfo slice = infer_slice();
  Shape shape = {0};
  for (int axis = is_joined_ ? 1 : 0; axis < slice.rank(); ++axis)
    shape.push_back(slice.shape[axis].is_number() ? slice.shape[axis].number() : 0);
  return {slice.dtype, shape, Buffer::Adopt("")};
}

}  // namespace ragtime
