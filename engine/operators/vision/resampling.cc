#include "engine/operators/vision/resampling.h"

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

}  // namespace ragtime::ops
