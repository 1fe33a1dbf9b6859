#ifndef RAGTIME_ENGINE_EXECUTOR_CONTROL_FLOW_SCAN_OUTPUT_H_
#define RAGTIME_ENGINE_EXECUTOR_CONTROL_FLOW_SCAN_OUTPUT_H_

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "engine/graph/value_info.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// One item's scan output of a Loop: the slices that its iterations have produced, stacked on a new
// first axis, or else joined along the first axis that they have.
class ScanOutput {
 public:
  explicit ScanOutput(bool is_joined) : is_joined_(is_joined) {}

  absl::Status Add(Tensor slice, Arena& arena, const std::shared_ptr<MemoryBudget>& budget);

  // If there is no slice, `infer_slice` gives the type and shape that one would have had.
  Tensor Whole(absl::FunctionRef<ValueInfo()> infer_slice) const;

 private:
  bool is_joined_;
  Shape shape_;  // Of the whole. It is empty until the first slice comes.
  Tensor room_;
  std::vector<std::shared_ptr<Buffer>> records_;  // Strings in `room_` point into these.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_CONTROL_FLOW_SCAN_OUTPUT_H_
