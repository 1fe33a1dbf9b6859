#include "engine/operators/vision/resampling.h"

#include <algorithm>
#include <numeric>

namespace ragtime::ops {

absl::StatusOr<std::optional<Shape>> NamedAxes(const IntList& list, ValueInfos in) {
  std::optional<Shape> axes = list.Numbers(in);
  if (!axes) return std::nullopt;
  if (list.given()) return ResolveAxes(*axes, in[0].rank());
  axes->resize(in[0].rank());
  std::iota(axes->begin(), axes->end(), 0);
  return axes;
}

absl::Status ChangeAxes(OpContext& context, Shape axes,
                        absl::FunctionRef<void(int axis, const Tensor& from, Tensor& to)> change) {
  Tensor from = context.input(0);
  const Shape& wanted = context.output().shape();
  if (axes.empty()) CopyBroadcast(from, context.output());
  std::stable_partition(axes.begin(), axes.end(),
                        [&](int64_t axis) { return wanted[axis] < from.shape()[axis]; });
  for (const int64_t axis : axes) {
    Tensor to = context.output();
    if (axis != axes.back()) {
      Shape shape = from.shape();
      shape[axis] = wanted[axis];
      RAGTIME_ASSIGN_OR_RETURN(to, context.Allocate(from.dtype(), shape));
    }
    if (to.size() > 0) change(static_cast<int>(axis), from, to);
    from = std::move(to);
  }
  return absl::OkStatus();
}

void PickAlong(int axis, const Tensor& from, Tensor& to, absl::FunctionRef<int64_t(int64_t)> source,
               const Tensor& filler) {
  const int64_t bytes = ElementBytes(to.dtype());
  const int64_t outer = CountElements(to.shape(), 0, axis);
  const int64_t inner = CountElements(to.shape(), axis + 1);
  const int64_t length = to.shape()[axis];
  // Indices whose sources are evenly spaced, or are all the filler, are copied at once.
  for (int64_t i = 0, count = 0; i < length; i += count) {
    const int64_t first = source(i);
    const int64_t step = first >= 0 && i + 1 < length ? source(i + 1) - first : 0;
    const auto follows = [&](int64_t next) {
      return next == first + count * step && (next < 0) == (first < 0);
    };
    for (count = 1; i + count < length && follows(source(i + count));) ++count;
    CopyStrided({outer, count, inner}, bytes,
                first < 0 ? filler.data() : from.data() + first * inner * bytes,
                first < 0 ? Strides{0, 0, 0} : Strides{from.shape()[axis] * inner, step * inner, 1},
                to.mutable_data() + i * inner * bytes, {length * inner, inner, 1});
  }
}

}  // namespace ragtime::ops
