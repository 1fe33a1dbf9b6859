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

  // All about `tensor`, which must outlive the result.
  static ValueInfo Of(const Tensor& tensor);

  bool present() const { return dtype != DType::kUndefined; }
  int rank() const { return static_cast<int>(shape.size()); }

  // Whether the value is at hand.
  bool is_constant() const { return tensor != nullptr; }

  // The shape, if all its sizes are numbers.
  std::optional<Shape> StaticShape() const;

  // The elements of a tensor of integers or bools, each as far as it is known. Nothing if even
  // their count is unknown, or is past kMaxList.
  std::optional<Dims> Elements() const;

  // The same, if all are numbers.
  std::optional<Shape> StaticElements() const;

  // "FP32 [s1, s2, 384]"
  std::string ToString() const;

  DType dtype = DType::kUndefined;  // Undefined for an input or output that is left out.
  bool has_rank = true;
  BatchLayoutId layout = kNoLayout;  // Known only at load.
  Dims shape;
  // The value itself, if it is at hand. At load that means a constant, which has no layout.
  const Tensor* tensor = nullptr;
  // Otherwise, the elements of a small tensor that was computed from shapes; else empty.
  std::vector<Dim> symbolic_values;
};

// What is known about a node's inputs, in someone else's memory. Past the end, inputs are left out.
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
