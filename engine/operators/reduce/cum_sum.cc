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

class LogCumSumExp : public Operator {
 public:
  explicit LogCumSumExp(NodeReader& node) : axis_(node.Int("axis", 0)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return ResolveAxis(axis_, in[0].rank()).status();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const Lines lines(x.shape(), AxisIn(x, axis_));
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      context.parallel().For(lines.count, 64 * lines.length, [&](int64_t begin, int64_t end) {
        for (int64_t line = begin; line < end; ++line) {
          double total = -std::numeric_limits<double>::infinity();
          for (int64_t i = 0; i < lines.length; ++i) {
            total = LogOfSum(total, x.data<T>()[lines.At(line, i)]);
            context.output().mutable_data<T>()[lines.At(line, i)] = static_cast<T>(total);
          }
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  // Equal infinities have no difference.
  static double LogOfSum(double a, double b) {
    return std::max(a, b) + std::log1p(a == b ? 1 : std::exp(-std::abs(a - b)));
  }

  const int64_t axis_;
};

std::unique_ptr<Operator> MakeLogCumSumExp(NodeReader& node) { return Make<LogCumSumExp>(node); }
std::unique_ptr<Operator> MakeCumSum(NodeReader& node) { return Make<CumSum>(node); }

}  // namespace ragtime::ops
