#include "engine/framework/define.h"

namespace ragtime::ops {

// Computes CumSum and CumProd.
class CumSum : public Operator {
 public:
  explicit CumSum(NodeReader& node)
      : multiplies_(node.op() == "CumProd"),
        exclusive_(node.Flag("exclusive")),
        reverse_(node.Flag("reverse")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return CheckScalar(in[1], "the axis");
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(context.input(1).IntAt(0), x.rank()));
    const int64_t length = x.shape()[axis];
    const int64_t inner = CountElements(x.shape(), axis + 1);
    Dispatch<kWideNumbers>(x.dtype(), [&]<typename T>(T) {
      const T* from = x.data<T>();
      T* to = context.output().mutable_data<T>();
      Pacer pacer(context.parallel());
      for (int64_t line = 0, lines = x.size() / length; line < lines && pacer.Continue(length);
           ++line) {
        const int64_t first = line / inner * length * inner + line % inner;
        Wrapping<T> total = multiplies_ ? 1 : 0;
        for (int64_t i = 0; i < length; ++i) {
          const int64_t at = first + (reverse_ ? length - 1 - i : i) * inner;
          const Wrapping<T> before = total;
          total = multiplies_ ? total * from[at] : total + from[at];
          to[at] = static_cast<T>(exclusive_ ? before : total);
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  const bool multiplies_;
  const bool exclusive_;
  const bool reverse_;
};

std::unique_ptr<Operator> MakeCumSum(NodeReader& node) { return Make<CumSum>(node); }

}  // namespace ragtime::ops
