#include "engine/executor/output_shapes.h"

#include <algorithm>

#include "engine/framework/evaluate.h"

namespace ragtime {
namespace {

// A shape rule may read the elements of any input except a large floating-point tensor.
bool RuleSeesOnlyShape(const Tensor& input) {
  return kFloats.Has(input.dtype()) && input.size() > Operator::kMostFloatsInRule;
}

// Whether every shape rule must give items `a` and `b` the same result.
bool SameToShapeRules(const Operands& inputs, int a, int b) {
  return std::ranges::all_of(inputs, [&](const Operand& input) {
    if (input.ragged == nullptr) return true;
    const Tensor& of_a = (*input.ragged)[a];
    const Tensor& of_b = (*input.ragged)[b];
    return RuleSeesOnlyShape(of_a) && of_a.shape() == of_b.shape();
  });
}

}  // namespace

OutputShapes OutputShapes::Infer(const Plan::Step& step, const Operands& inputs,
                                 absl::Span<const int> items, BatchLayout& layout) {
  OutputShapes shapes(layout.size(), step.outputs.size());
  for (const int item : items) {
    // Neighbours often have the same shapes, and copying a result is cheaper than inferring it.
    const int previous = item - 1;
    if (previous >= 0 && layout.live(previous) && SameToShapeRules(inputs, previous, item)) {
      shapes.CopyItem(previous, item);
    } else {
      layout.FailUnlessOk(item, shapes.InferItem(*step.kernel, inputs, item));
    }
  }
  return shapes;
}

absl::Status OutputShapes::InferItem(const Operator& op, const Operands& inputs, int item) {
  const absl::StatusOr<ValueInfoList> infos =
      InferShapes(op, TensorsOf(inputs, item), static_cast<int>(dtypes_.size()));
  if (!infos.ok()) return infos.status();
  for (size_t output = 0; output < dtypes_.size(); ++output) {
    dtypes_[output] = (*infos)[output].dtype;
    shapes_[Index(item, output)] = (*infos)[output].StaticShape();
  }
  return absl::OkStatus();
}

void OutputShapes::CopyItem(int from, int to) {
  std::copy_n(&shapes_[Index(from, 0)], dtypes_.size(), &shapes_[Index(to, 0)]);
}

}  // namespace ragtime
