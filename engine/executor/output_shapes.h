#ifndef RAGTIME_ENGINE_EXECUTOR_OUTPUT_SHAPES_H_
#define RAGTIME_ENGINE_EXECUTOR_OUTPUT_SHAPES_H_

#include <optional>
#include <vector>

#include "engine/executor/step_runner.h"

namespace ragtime {

// Shape inference at run time: the type of each output of a step, and its shape for each item.
class OutputShapes {
 public:
  // Runs the step's shape rule for `items`, which are the layout's live items. An item whose inputs
  // the rule refuses is marked as failed in the layout.
  static OutputShapes Infer(const Plan::Step& step, const Operands& inputs,
                            absl::Span<const int> items, BatchLayout& layout);

  DType dtype(size_t output) const { return dtypes_[output]; }
  // Has no value if the shape is known only after computing, as that of NonZero's output is.
  const std::optional<Shape>& shape(int item, size_t output) const {
    return shapes_[Index(item, output)];
  }

 private:
  OutputShapes(int items, size_t outputs)
      : dtypes_(outputs, DType::kUint8), shapes_(items * outputs) {}

  size_t Index(int item, size_t output) const { return item * dtypes_.size() + output; }
  absl::Status InferItem(const Operator& op, const Operands& inputs, int item);
  void CopyItem(int from, int to);

  absl::InlinedVector<DType, 2> dtypes_;
  std::vector<std::optional<Shape>> shapes_;  // [item][output]
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_EXECUTOR_OUTPUT_SHAPES_H_
