#include "engine/framework/axes.h"

#include <algorithm>

#include "base/status.h"
#include "engine/framework/node_reader.h"

namespace ragtime {

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    return Invalid("a tensor of rank {} has no axis {}", rank, axis);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<Shape> ResolveAxes(Ints axes, int rank) {
  Shape resolved;
  for (const int64_t given : axes) {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (std::ranges::count(resolved, axis) > 0) return Invalid("axis {} is named twice", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

Shape InverseOrder(Ints order) {
  Shape inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

Shape TransposeOrder(Ints perm, int rank) {
  Shape order(perm.begin(), perm.end());
  for (int axis = rank - 1; perm.empty() && axis >= 0; --axis) order.push_back(axis);
  return order;
}

std::optional<int> AxesFrom(int64_t axis, const ValueInfo& info) {
  if (axis < -kMaxRank || axis > kMaxRank || (axis >= 0 && !info.has_rank)) return std::nullopt;
  return axis < 0 ? -axis : info.rank() - axis;
}

absl::Status CheckScalar(const ValueInfo& info, std::string_view what) {
  if (DefinitelyUnequal(NumElements(info.shape), 1)) {
    return Invalid("{} must be one value, but has shape {}", what, ToString(info.shape));
  }
  return absl::OkStatus();
}

IntList::IntList(NodeReader& node, std::string_view attribute, int input)
    : attribute_(node.has_input(input) ? std::nullopt : node.Find<Shape>(attribute)),
      input_(input),
      given_(attribute_ || node.has_input(input)) {}

std::optional<Dims> IntList::Elements(ValueInfos in) const {
  if (attribute_) return Dims(attribute_->begin(), attribute_->end());
  return given_ ? in[input_].Elements() : Dims();
}

std::optional<Shape> IntList::Numbers(ValueInfos in) const {
  if (attribute_) return attribute_;
  return given_ ? in[input_].StaticElements() : Shape();
}

}  // namespace ragtime
