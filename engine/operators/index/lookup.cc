#include "engine/operators/index/lookup.h"

namespace ragtime::ops {

absl::StatusOr<Tensor> Lookup::CheckedIndices(OpContext& context, int first_axis,
                                              int64_t axis_count) const {
  const Tensor& given = context.input(1);
  RAGTIME_ASSIGN_OR_RETURN(Tensor checked, context.Allocate(DType::kInt64, given.shape()));
  RAGTIME_RETURN_IF_ERROR(Dispatch<kIndices>(given.dtype(), [&]<typename T>(T) {
    const int64_t* sizes = context.input(0).shape().data();
    const T* from = given.data<T>();
    auto* to = checked.mutable_data<int64_t>();
    int64_t axis = first_axis;
    for (int64_t i = 0, count = given.size(); i < count; ++i) {
      const int64_t size = sizes[axis];
      const int64_t index = from[i];
      if (index < -size || index >= size) {
        return Invalid("index {} is outside the {} {} of {:?}", index, size,
                       axis == 0 ? "rows" : fmt::format("entries on axis {}", axis), table_name_);
      }
      to[i] = index < 0 ? index + size : index;
      if (++axis == first_axis + axis_count) axis = first_axis;
    }
    return absl::OkStatus();
  }));
  return checked;
}

absl::Status Lookup::CheckElements(ValueInfos in, int64_t axis) {
  RAGTIME_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, in[0].rank()));
  bool fits = in[0].rank() == in[1].rank();
  for (int i = 0; fits && i < in[0].rank(); ++i) {
    const Dim spare = in[0].shape[i] - in[1].shape[i];
    fits = i == axis || !spare.is_number() || spare.number() >= 0;
  }
  if (fits) return absl::OkStatus();
  return Invalid("indices of shape {} do not fit data of shape {}", ToString(in[1].shape),
                 ToString(in[0].shape));
}

absl::StatusOr<Tensor> Lookup::ElementOffsets(OpContext& context, int64_t axis) const {
  axis = AxisIn(context.input(0), axis);
  RAGTIME_ASSIGN_OR_RETURN(Tensor checked, CheckedIndices(context, static_cast<int>(axis)));
  auto* offsets = checked.mutable_data<int64_t>();
  Strides strides = DenseStrides(context.input(0).shape());
  const int64_t axis_stride = std::exchange(strides[axis], 0);
  Walk(checked.shape(), {strides}).Visit([&](const Walk::Run& run) {
    for (int64_t i = 0; i < run.count; ++i) {
      int64_t& offset = offsets[run.position + i];
      offset = offset * axis_stride + run.offsets[0] + i * run.steps[0];
    }
  });
  return checked;
}

}  // namespace ragtime::ops
