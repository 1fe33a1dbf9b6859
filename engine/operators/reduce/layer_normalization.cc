#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/framework/define.h"
#include "engine/tensor/padding.h"
#include "kernels/f32/normalize.h"

namespace ragtime::ops {

class LayerNormalization : public Operator {
 public:
  explicit LayerNormalization(NodeReader& node)
      : isa_(node.isa()), axis_(node.Int("axis", -1)), epsilon_(node.Float("epsilon", 1e-5F)) {
    if (node.Int("stash_type", 1) != 1) node.Fail(Unsupported("stash_type must be FP32"));
  }

  DType OutputType(ValueInfos in, int output) const override {
    return output == 0 ? in[0].dtype : DType::kFloat32;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, in[0].rank()));
    RAGTIME_RETURN_IF_ERROR(CheckBroadcastsTo(in[1].shape, in[0].shape));
    RAGTIME_RETURN_IF_ERROR(CheckBroadcastsTo(in[2].shape, in[0].shape));
    for (ValueInfo& info : out) info.shape = in[0].shape;
    for (ValueInfo& statistic : out.subspan(1)) {
      std::fill(statistic.shape.begin() + axis, statistic.shape.end(), 1);
    }
    return absl::OkStatus();
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    const Dim* size = in[0].shape.end() - in[1].rank();
    for (const Dim& scales : in[1].shape) {
      if (scales.is_number() && scales != 1) constraints.Equal(*size, scales);
      ++size;
    }
  }

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    return {in[0].dtype == DType::kFloat32 ? "layer_norm" : ""};
  }

  std::optional<int> RowRank(ValueInfos in) const override {
    const std::optional<int> rank = AxesFrom(axis_, in[0]);
    const auto shared = [&](const ValueInfo& f) {
      return !f.present() || (f.is_constant() && f.rank() <= rank);
    };
    return shared(in[1]) && shared(in[2]) ? rank : std::nullopt;
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int axis = AxisIn(x, axis_);
    const int64_t rows = CountElements(x.shape(), 0, axis);
    const int64_t columns = CountElements(x.shape(), axis);
    if (context.output_count() > 1) WriteStatistics(context, rows, columns);
    if (columns == 0) return absl::OkStatus();

    RAGTIME_ASSIGN_OR_RETURN(const Tensor scale, Spread(context, 1, axis));
    RAGTIME_ASSIGN_OR_RETURN(const Tensor bias, Spread(context, 2, axis));
    const int64_t scale_stride = scale.size() > columns ? columns : 0;
    const int64_t bias_stride = bias.size() > columns ? columns : 0;
    context.parallel().For(rows, columns, [&](int64_t begin, int64_t end) {
      if (x.dtype() == DType::kFloat64) {
        for (int64_t row = begin; row < end; ++row) {
          NormalizeDoubles(x.data<double>() + row * columns, columns,
                           scale.data<double>() + row * scale_stride,
                           bias.data<double>() + row * bias_stride,
                           context.output().mutable_data<double>() + row * columns);
        }
        return;
      }
      const int64_t together = scale_stride == 0 && bias_stride == 0 ? end - begin : 1;
      for (int64_t row = begin; row < end; row += together) {
        kernels::LayerNorm(
            isa_, x.data<float>() + row * columns, scale.data<float>() + row * scale_stride,
            bias.data<float>() + row * bias_stride, epsilon_,
            context.output().mutable_data<float>() + row * columns, together, columns);
      }
    });
    return absl::OkStatus();
  }

 private:
  // Broadcasts the scale or the bias to one whole row, or to all rows if it varies from row to row.
  static absl::StatusOr<Tensor> Spread(OpContext& context, int input, int axis) {
    Shape shape = context.input(0).shape();
    const Tensor given = context.has_input(input) ? context.input(input)
                                                  : *PaddingScalar(context.input(0).dtype(), 0);
    const Strides strides = BroadcastStrides(given.shape(), shape.size());
    if (std::count(strides.begin(), strides.begin() + axis, 0) == axis) {
      std::fill_n(shape.begin(), axis, 1);
    }
    if (given.size() == CountElements(shape)) return given;
    RAGTIME_ASSIGN_OR_RETURN(Tensor spread, context.Allocate(given.dtype(), shape));
    CopyBroadcast(given, spread);
    return spread;
  }

  // Returns a row's mean, and the inverse of its standard deviation.
  template <typename T>
  std::pair<double, double> Measure(const T* x, int64_t columns) const {
    const auto count = static_cast<double>(columns);
    const double mean = std::accumulate(x, x + columns, 0.0) / count;
    const double squares = std::accumulate(
        x, x + columns, 0.0, [&](double sum, T v) { return sum + (v - mean) * (v - mean); });
    return {mean, 1 / std::sqrt(squares / count + epsilon_)};
  }

  void NormalizeDoubles(const double* x, int64_t columns, const double* scale, const double* bias,
                        double* y) const {
    const auto [mean, inverse] = Measure(x, columns);
    for (int64_t i = 0; i < columns; ++i) y[i] = (x[i] - mean) * inverse * scale[i] + bias[i];
  }

  // The optional outputs are what Measure gives for each row.
  void WriteStatistics(OpContext& context, int64_t rows, int64_t columns) const {
    const Tensor& x = context.input(0);
    for (int64_t row = 0; row < rows; ++row) {
      const auto [mean, inverse] = Dispatch<kFloats>(
          x.dtype(), [&]<typename T>(T) { return Measure(x.data<T>() + row * columns, columns); });
      context.output(1).mutable_data<float>()[row] = static_cast<float>(mean);
      if (context.output_count() > 2)
        context.output(2).mutable_data<float>()[row] = static_cast<float>(inverse);
    }
  }

  const kernels::Isa isa_;
  const int64_t axis_;
  const float epsilon_;
};

std::unique_ptr<Operator> MakeLayerNormalization(NodeReader& node) {
  return Make<LayerNormalization>(node);
}

}  // namespace ragtime::ops
