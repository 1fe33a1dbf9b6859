#include "engine/sparse/nonzeros.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {
namespace {

// Shows the position and the indices of each to `visit`.
void ForEachNonzero(const Tensor& result, const RealSteps& real, const auto& visit) {
  const Shape& shape = result.shape();
  Shape indices(shape.size());
  const auto is_real = [&] {
    for (size_t axis = 0; axis < real.size(); ++axis) {
      if (!real[axis].empty() && !real[axis][indices[axis]]) return false;
    }
    return true;
  };
  Dispatch<kComputable>(result.dtype(), [&]<typename T>(T zero) {
    const T* values = result.data<T>();
    for (int64_t i = 0, count = result.size(); i < count; ++i) {
      if (values[i] != zero && is_real()) visit(i, indices);
      for (size_t axis = shape.size(); axis-- > 0 && ++indices[axis] == shape[axis];)
        indices[axis] = 0;
    }
  });
}

}  // namespace

absl::StatusOr<Tensor> FindNonzeros(const Tensor& result, std::optional<int> batch_axis,
                                    const RealSteps& real, Reduction::Part part, Allocator& memory,
                                    const std::shared_ptr<MemoryBudget>& budget) {
  int64_t count = 0;
  ForEachNonzero(result, real, [&](int64_t /*position*/, Ints /*indices*/) { ++count; });
  const bool wants_values = part == Reduction::kNonzeroValues;
  const Shape shape =
      wants_values ? Shape{count} : Shape{count, result.rank() - (batch_axis ? 1 : 0)};
  RAGTIME_ASSIGN_OR_RETURN(
      Tensor found,
      Tensor::Allocate(wants_values ? result.dtype() : DType::kInt64, shape, memory, budget));
  const int64_t bytes = ElementBytes(result.dtype());
  std::byte* value = found.mutable_data();
  auto* index = found.mutable_data<int64_t>();
  ForEachNonzero(result, real, [&](int64_t position, Ints indices) {
    if (wants_values) {
      value = std::copy_n(result.data() + position * bytes, bytes, value);
      return;
    }
    for (int axis = 0; axis < result.rank(); ++axis) {
      if (axis != batch_axis) *index++ = indices[axis];
    }
  });
  return found;
}

}  // namespace ragtime
