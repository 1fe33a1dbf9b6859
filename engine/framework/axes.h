// Axes, and lists of axes or sizes, as ONNX's operators take them.

#ifndef RAGTIME_ENGINE_FRAMEWORK_AXES_H_
#define RAGTIME_ENGINE_FRAMEWORK_AXES_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/graph/value_info.h"

namespace ragtime {

class NodeReader;

// Returns the axis as a number from 0 to rank - 1. A negative axis counts from the end.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);

// Resolves an axis that Infer has already accepted, so it cannot fail.
inline int AxisIn(const Tensor& tensor, int64_t axis) {
  return static_cast<int>(axis < 0 ? axis + tensor.rank() : axis);
}

// Resolves each axis, and refuses an axis that is named twice.
absl::StatusOr<Shape> ResolveAxes(Ints axes, int rank);

// Axis i of the result is axis order[i] of `values`.
template <typename List>
List Permuted(const List& values, Ints order) {
  List permuted;
  for (const int64_t axis : order) permuted.push_back(values[axis]);
  return permuted;
}

// Returns the permutation that undoes `order`.
Shape InverseOrder(Ints order);

// Returns the permutation that Transpose's `perm` stands for. An empty `perm` reverses the axes.
Shape TransposeOrder(Ints perm, int rank);

// Returns how many axes `info` has from `axis` on, or nullopt if that is unknown.
std::optional<int> AxesFrom(int64_t axis, const ValueInfo& info);

// Fails if `info` is known not to have exactly one element.
absl::Status CheckScalar(const ValueInfo& info, std::string_view what);

// A list of integers that old opsets give as an attribute, and new ones as an input.
class IntList {
 public:
  IntList(NodeReader& node, std::string_view attribute, int input);

  bool given() const { return given_; }

  // Both return an empty list if the node gives none, and nullopt if the list's length is unknown.
  // Numbers also returns nullopt if any entry is unknown.
  std::optional<Dims> Elements(ValueInfos in) const;
  std::optional<Shape> Numbers(ValueInfos in) const;

 private:
  std::optional<Shape> attribute_;
  int input_;
  bool given_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_AXES_H_
