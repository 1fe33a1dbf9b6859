// Conv and ConvTranspose in FP64, as plain loops.

#include <algorithm>

#include "engine/operators/conv/channels_first.h"
#include "engine/operators/conv/geometry.h"

namespace ragtime::ops {

std::unique_ptr<Operator> MakeConv(NodeReader& node);
std::unique_ptr<Operator> MakeConvTranspose(NodeReader& node);

// It takes its shape rule from the FP32 operator.
class DoubleConv : public Operator {
 public:
  explicit DoubleConv(NodeReader& node)
      : is_transposed_(node.op() == "ConvTranspose"),
        rule_(is_transposed_ ? MakeConvTranspose(node) : MakeConv(node)),
        geometry_(node, is_transposed_ ? Geometry::kConvTranspose : Geometry::kConv),
        groups_(node.Int("group", 1)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return rule_->Infer(in, out);
  }
  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    rule_->ConstrainDims(in, constraints);
  }

  // A task is one channel of one output image. The weights are [filters, channels, taps], where the
  // filters belong to the windows, which are the input of a transposed convolution.
  absl::Status Compute(OpContext& context) const override {
    const Tensor &x = context.input(0), &weights = context.input(1);
    Tensor& y = context.output();
    const kernels::Windows windows = geometry_.Resolve(x.shape(), Ints(weights.shape()).subspan(2));
    const int64_t x_width = x.shape().back(), y_width = y.shape().back();
    const int64_t reads = x_width / groups_, writes = y_width / groups_, taps = windows.taps();
    const int64_t cost = windows.output_pixels() * taps * reads;

    const auto run = [&](int64_t image, int64_t channel, Pacer& pacer) {
      const int64_t first = channel / writes * reads;
      const double* from = x.Row(image).data<double>() + first;
      double* to = y.Row(image).mutable_data<double>() + channel;
      const double* own =
          weights.data<double>() +
          (is_transposed_ ? first * writes + channel % writes : channel * reads) * taps;
      const int64_t weight_stride = is_transposed_ ? writes * taps : taps;
      const double bias = context.has_input(2) ? context.input(2).data<double>()[channel] : 0;
      for (int64_t i = 0; i < y.size() / y.shape()[0]; i += y_width) to[i] = bias;
      for (int64_t window = 0; window < windows.output_pixels(); ++window) {
        if (!pacer.Continue(taps * reads)) return;
        windows.ForEachTap(window, [&](int64_t tap, int64_t pixel) {
          const double* values = from + (is_transposed_ ? window : pixel) * x_width;
          double& sum = to[(is_transposed_ ? pixel : window) * y_width];
          for (int64_t c = 0; c < reads; ++c) sum += values[c] * own[c * weight_stride + tap];
        });
      }
    };
    context.parallel().For(y.shape()[0] * y_width, cost, [&](int64_t begin, int64_t end) {
      Pacer pacer(context.parallel());
      for (int64_t task = begin; task < end; ++task) run(task / y_width, task % y_width, pacer);
    });
    return absl::OkStatus();
  }

 private:
  const bool is_transposed_;
  const std::unique_ptr<Operator> rule_;
  const Geometry geometry_;
  const int64_t groups_;
};

std::unique_ptr<Operator> MakeDoubleConv(NodeReader& node) {
  return Make<ChannelsFirst<DoubleConv>>(node);
}

}  // namespace ragtime::ops
