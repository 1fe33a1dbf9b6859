// The base of the operators whose input 1 holds indices into their input 0.

#ifndef RAGTIME_ENGINE_OPERATORS_INDEX_LOOKUP_H_
#define RAGTIME_ENGINE_OPERATORS_INDEX_LOOKUP_H_

#include <string>

#include "engine/framework/define.h"

namespace ragtime::ops {

class Lookup : public Operator {
 public:
  explicit Lookup(NodeReader& node) : table_name_(node.input(0).name) {}

  // Checks the indices, and returns them as INT64 with the negative ones resolved. Consecutive
  // indices cycle through the `axis_count` axes from `first_axis` on.
  absl::StatusOr<Tensor> CheckedIndices(OpContext& context, int first_axis,
                                        int64_t axis_count = 1) const;

 protected:
  // These two are for indices that each name one element along `axis`. The first checks their
  // shape, and the second returns each element's flat offset.
  static absl::Status CheckElements(ValueInfos in, int64_t axis);
  absl::StatusOr<Tensor> ElementOffsets(OpContext& context, int64_t axis) const;

 private:
  const std::string table_name_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_INDEX_LOOKUP_H_
