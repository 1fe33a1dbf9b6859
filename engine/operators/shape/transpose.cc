#include "engine/framework/define.h"
#include "engine/operators/shape/transposing.h"

namespace ragtime::ops {

class Transpose : public Operator {
 public:
  explicit Transpose(NodeReader& node) : order_(node.Find<Shape>("perm").value_or(Shape())) {}

  bool ForwardsElements(int /*input*/) const override { return true; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Shape order = TransposeOrder(order_, in[0].rank());
    RAGTIME_ASSIGN_OR_RETURN(const Shape resolved, ResolveAxes(order, in[0].rank()));
    if (resolved != order || std::ssize(order) != in[0].rank()) {
      return Invalid("{} is no order for the axes of {}", ToString(order), ToString(in[0].shape));
    }
    out[0].shape = Permuted(in[0].shape, order);
    return absl::OkStatus();
  }

  // Moving axes of size 1 moves no data. That happens to a batch of one around a recurrent
  // operator.
  bool AliasesFor(Ints shape, Ints /*output*/) const override {
    int64_t last = -1;
    for (const int64_t axis : TransposeOrder(order_, static_cast<int>(shape.size()))) {
      if (shape[axis] == 1) continue;
      if (axis < last) return false;
      last = axis;
    }
    return true;
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& from = context.input(0);
    TransposeInto(context.parallel(), from, TransposeOrder(order_, from.rank()), context.output());
    return absl::OkStatus();
  }

 private:
  const Shape order_;
};

std::unique_ptr<Operator> MakeTranspose(NodeReader& node) { return Make<Transpose>(node); }

}  // namespace ragtime::ops
