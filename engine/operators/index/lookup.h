// What the operators share that take indices, as input 1, into their input 0.

#ifndef RAGTIME_ENGINE_OPERATORS_INDEX_LOOKUP_H_
#define RAGTIME_ENGINE_OPERATORS_INDEX_LOOKUP_H_

#include <string>

#include "engine/framework/define.h"

namespace ragtime::ops {

class Lookup : public Operator {
 public:
  explicit Lookup(NodeReader& node) : table_name_(node.input(0).name) {}

 protected:
  // The indices as INT64, in range and not negative. They take turns among the `axis_count` axes
  // from `first_axis` on.
  absl::StatusOr<Tensor> CheckedIndices(OpContext& context, int first_axis,
                                        int64_t axis_count = 1) const;

  // For indices that each name one element along `axis`: whether they fit, and their offsets.
  static absl::Status CheckElements(ValueInfos in, int64_t axis);
  absl::StatusOr<Tensor> ElementOffsets(OpContext& context, int64_t axis) const;

 private:
  const std::string table_name_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_INDEX_LOOKUP_H_
