// Axes, and lists of axes or sizes, as ONNX's operators take them.

#ifndef RAGTIME_ENGINE_FRAMEWORK_AXES_H_
#define RAGTIME_ENGINE_FRAMEWORK_AXES_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "engine/graph/value_info.h"

namespace ragtime {

class NodeReader;

// Negative axes count from the end.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);

// The same for an axis that Infer has already accepted.
inline int AxisIn(const Tensor& tensor, int64_t axis) {
  return static_cast<int>(axis < 0 ? axis + tensor.rank() : axis);
}

// Also refuses an axis that is named twice.
absl::StatusOr<Shape> ResolveAxes(Ints axes, int rank);

// Axis i of the result is axis order[i] of `values`.
template <typename List>
List Permuted(const List& values, Ints order) {
  List permuted;
  for (const int64_t axis : order) permuted.push_back(values[axis]);
  return permuted;
}

// The order that undoes `order`.
Shape InverseOrder(Ints order);

// The order that Transpose's `perm` stands for: without one, the axes are reversed.
Shape TransposeOrder(Ints perm, int rank);

// How many axes `info` has from `axis` on, if that can be told.
std::optional<int> AxesFrom(int64_t axis, const ValueInfo& info);

// Fails if `info` certainly has other than one element.
absl::Status CheckScalar(const ValueInfo& info, std::string_view what);

// Integers that old opsets give as an attribute, and new ones as an input.
class IntList {
 public:
  IntList(NodeReader& node, std::string_view attribute, int input);

  bool given() const { return given_; }

  // Empty if the list is not given. Nothing if its length, or for Numbers any entry, is unknown.
  std::optional<Dims> Elements(ValueInfos in) const;
  std::optional<Shape> Numbers(ValueInfos in) const;

 private:
  std::optional<Shape> attribute_;
  int input_;
  bool given_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_FRAMEWORK_AXES_H_
