// Softmax and LogSoftmax.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/framework/define.h"
#include "engine/operators/shape/copying.h"
#include "engine/tensor/lines.h"
#include "kernels/f32/activation.h"
#include "kernels/f32/normalize.h"

namespace ragtime::ops {

class Softmax : public Operator {
 public:
  explicit Softmax(NodeReader& node, bool logarithm = false)
      : isa_(node.isa()),
        logarithm_(logarithm),
        flattens_(node.opset() < 13),
        axis_(node.Int("axis", flattens_ ? 1 : -1)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return ResolveAxis(axis_, in[0].rank()).status();
  }

  std::optional<int> RowRank(ValueInfos in) const override { return AxesFrom(axis_, in[0]); }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int axis = AxisIn(x, axis_);
    const int64_t outer = CountElements(x.shape(), 0, axis);
    const int64_t length = flattens_ ? x.size() / outer : x.shape()[axis];
    const int64_t inner = x.size() / outer / length;
    if (!HasKernel(x.dtype())) {
      const Lines lines({outer, length, inner}, 1);
      AlongLines(context, lines);
      return absl::OkStatus();
    }
    if (inner == 1) {
      AlongRows(context, x, context.output(), length);
      return absl::OkStatus();
    }

    // The kernel needs the axis to be last. The output holds the transposed input meanwhile.
    RAGTIME_ASSIGN_OR_RETURN(Tensor rows,
                             context.Allocate(DType::kFloat32, {outer, inner, length}));
    const Strides dense = DenseStrides(rows.shape());
    const Strides original = {inner * length, 1, inner};
    Tensor& y = context.output();
    CopyStrided(context.parallel(), rows.shape(), sizeof(float), x.data(), original,
                y.mutable_data(), dense);
    AlongRows(context, y, rows, length);
    CopyStrided(context.parallel(), rows.shape(), sizeof(float), rows.data(), dense,
                y.mutable_data(), original);
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {!HasKernel(in[0].dtype) ? "" : logarithm_ ? "unary" : "softmax"};
  }

 private:
  bool HasKernel(DType dtype) const { return dtype == DType::kFloat32; }

  // This serves FP64, with the C library's functions.
  void AlongLines(OpContext& context, const Lines& lines) const {
    context.parallel().For(lines.count, 16 * lines.length, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const double* from = context.input(0).data<double>() + lines.At(line, 0);
        double* to = context.output().mutable_data<double>() + lines.At(line, 0);
        const int64_t past = lines.length * lines.stride;
        int64_t top = 0;
        for (int64_t i = 0; i < past; i += lines.stride) {
          if (from[i] > from[top]) top = i;
        }
        const double highest = from[top];
        // The largest element adds 1, which would swamp a small sum of the others, so it is left
        // out.
        double others = 0;
        for (int64_t i = 0; i < past; i += lines.stride) {
          to[i] = std::exp(from[i] - highest);
          others += i != top ? to[i] : to[i] - 1;
        }
        const double total = 1 + others;
        const double log_total = std::log1p(others);
        for (int64_t i = 0; i < past; i += lines.stride) {
          to[i] = logarithm_ ? from[i] - highest - log_total : to[i] / total;
        }
      }
    });
  }

  void AlongRows(OpContext& context, const Tensor& from, Tensor& to, int64_t length) const {
    context.parallel().For(from.size() / length, 3 * length, [&](int64_t begin, int64_t end) {
      const float* x = from.data<float>() + begin * length;
      float* y = to.mutable_data<float>() + begin * length;
      if (!logarithm_) return kernels::Softmax(isa_, x, y, end - begin, length);
      for (int64_t at = 0; at < (end - begin) * length; at += length)
        LogSoftmaxOfRow(x + at, y + at, length);
    });
  }

  void LogSoftmaxOfRow(const float* x, float* y, int64_t length) const {
    int64_t top = 0;
    float highest = x[0];
    for (int64_t i = 1; i < length; ++i) {
      if (x[i] > highest) highest = x[top = i];
    }
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - highest;
    kernels::Activate(isa_, {kernels::UnaryFunction::kExp}, {y, 1, length});
    y[top] -= 1;  // As in AlongLines.
    const auto log_total = static_cast<float>(std::log1p(std::accumulate(y, y + length, 0.0)));
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) y[i] = x[i] - highest - log_total;
  }

  const kernels::Isa isa_;
  const bool logarithm_;
  const bool flattens_;  // Old opsets normalise over all axes from `axis` on.
  const int64_t axis_;
};

class LogSoftmax : public Softmax {
 public:
  explicit LogSoftmax(NodeReader& node) : Softmax(node, /*logarithm=*/true) {}
};

std::unique_ptr<Operator> MakeSoftmax(NodeReader& node) { return Make<Softmax>(node); }
std::unique_ptr<Operator> MakeLogSoftmax(NodeReader& node) { return Make<LogSoftmax>(node); }

}  // namespace ragtime::ops
