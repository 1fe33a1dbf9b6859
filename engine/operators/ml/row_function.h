#ifndef RAGTIME_ENGINE_OPERATORS_ML_ROW_FUNCTION_H_
#define RAGTIME_ENGINE_OPERATORS_ML_ROW_FUNCTION_H_

#include "engine/framework/define.h"

namespace ragtime::ops {

// An operator that turns each row of input 0, along its last axis, into a row of its output. Its
// other inputs are constants.
class RowFunction : public Operator {
 public:
  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 1; }

 protected:
  static absl::Status InferRows(const ValueInfo& x, const Dim& width, ValueInfo& out) {
    if (x.rank() == 0) return Invalid("a scalar has no rows");
    out.shape = x.shape;
    out.shape.back() = width;
    return absl::OkStatus();
  }

  static int64_t CountRows(const Tensor& x) { return CountElements(x.shape(), 0, x.rank() - 1); }
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_ML_ROW_FUNCTION_H_
