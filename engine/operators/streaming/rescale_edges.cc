// ragtime.RescaleEdges. The pool has divided each window's sum by all its taps along time. This
// multiplies by those taps, and divides by the ones that the original pool would have counted.

#include "engine/framework/define.h"
#include "engine/operators/streaming/step_windows.h"
#include "engine/tensor/lines.h"
#include "kernels/window.h"

namespace ragtime::ops {

class RescaleEdges : public Operator {
 public:
  explicit RescaleEdges(NodeReader& node)
      : windows_(StepWindows::FromList(node.Require<Shape>("windows"))),
        taps_{.kernel = node.Require<int64_t>("kernel"),
              .stride = windows_.stride,
              .dilation = node.Require<int64_t>("dilation"),
              .pad_begin = windows_.pad_begin},
        counted_pads_(node.Require<Shape>("counted_pads")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const bool is_last = context.input(1).IntAt(0) != 0;
    const int64_t seen = context.input(2).IntAt(0);
    const Lines lines(x.shape(), static_cast<int>(windows_.axis));
    const int64_t first = windows_.Count(seen, is_last) - lines.length;
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      context.parallel().For(lines.length, lines.count, [&](int64_t begin, int64_t end) {
        for (int64_t step = begin; step < end; ++step) {
          const int64_t counted =
              taps_.Within(first + step, -counted_pads_[0], seen + counted_pads_[1]).count();
          const T factor = static_cast<T>(taps_.kernel) / static_cast<T>(counted);
          for (int64_t line = 0; line < lines.count; ++line) {
            const int64_t at = lines.At(line, step);
            context.output().mutable_data<T>()[at] = x.data<T>()[at] * factor;
          }
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  const StepWindows windows_;
  const kernels::WindowAxis taps_;
  const Shape counted_pads_;  // How much of the padding counts, at the start and at the end.
};

std::unique_ptr<Operator> MakeRescaleEdges(NodeReader& node) { return Make<RescaleEdges>(node); }

}  // namespace ragtime::ops
