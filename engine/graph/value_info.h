#ifndef RAGTIME_ENGINE_GRAPH_VALUE_INFO_H_
#define RAGTIME_ENGINE_GRAPH_VALUE_INFO_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/graph/dim.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// What is known about a value: at load, perhaps only its type; at run time, everything.
struct ValueInfo {
  // The longest list of axes or sizes that a shape rule can read.
  static constexpr int64_t kMaxList = 4096;

  // Describes `tensor` completely. The result points to it, so the tensor must outlive the result.
  static ValueInfo Of(const Tensor& tensor);

  bool present() const { return dtype != DType::kUndefined; }
  int rank() const { return static_cast<int>(shape.size()); }

  // Whether the value's elements are available, in `tensor`.
  bool is_constant() const { return tensor != nullptr; }

  // The shape, if all its sizes are numbers.
  std::optional<Shape> StaticShape() const;

  // Returns the elements of an INT32, INT64 or BOOL tensor, each as far as it is known. Returns
  // nullopt if their count is unknown or greater than kMaxList.
  std::optional<Dims> Elements() const;

  // Like Elements, but returns nullopt unless every element is a known number.
  std::optional<Shape> StaticElements() const;

  // Returns text such as "FP32 [s1, s2, 384]".
  std::string ToString() const;

  DType dtype = DType::kUndefined;  // Undefined for an input or output that is left out.
  bool has_rank = true;
  BatchLayoutId layout = kNoLayout;  // Known only at load.
  Dims shape;
  // The value itself, or null. At load, only a constant has one, and a constant has no layout.
  const Tensor* tensor = nullptr;
  // The elements of a small tensor that is computed from shapes. It is empty for any other value.
  std::vector<Dim> symbolic_values;
};

// A view of the ValueInfos of a node's inputs, which it does not own. An index past the end gives
// the ValueInfo of an omitted input.
class ValueInfos {
 public:
  template <typename Container>
  ValueInfos(const Container& infos) : infos_(infos) {}  // NOLINT(google-explicit-constructor)

  const ValueInfo& operator[](size_t i) const;
  size_t size() const { return infos_.size(); }
  const ValueInfo* begin() const { return infos_.begin(); }
  const ValueInfo* end() const { return infos_.end(); }

 private:
  absl::Span<const ValueInfo> infos_;
};

using ValueInfoList = absl::InlinedVector<ValueInfo, 4>;

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GRAPH_VALUE_INFO_H_
