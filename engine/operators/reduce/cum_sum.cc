#include "engine/framework/define.h"
#include "engine/tensor/lines.h"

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
    const Lines lines(x.shape(), axis);
    Dispatch<kWideNumbers>(x.dtype(), [&]<typename T>(T) {
      const T* from = x.data<T>();
      T* to = context.output().mutable_data<T>();
      context.parallel().For(lines.count, 4 * lines.length, [&](int64_t begin, int64_t end) {
        const int64_t step = reverse_ ? -lines.stride : lines.stride;
        for (int64_t line = begin; line < end; ++line) {
          int64_t at = lines.At(line, reverse_ ? lines.length - 1 : 0);
          Wrapping<T> total = multiplies_ ? 1 : 0;
          for (int64_t i = 0; i < lines.length; ++i, at += step) {
            const Wrapping<T> before = total;
            total = multiplies_ ? total * from[at] : total + from[at];
            to[at] = static_cast<T>(exclusive_ ? before : total);
          }
        }
      });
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
