#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/framework/define.h"
#include "kernels/f32/normalize.h"

namespace ragtime::ops {

class LayerNormalization : public Operator {
 public:
  explicit LayerNormalization(NodeReader& node)
      : isa_(node.isa()), axis_(node.Int("axis", -1)), epsilon_(node.Float("epsilon", 1e-5F)) {
    if (node.Int("stash_type", 1) != 1) node.Fail(Unsupported("stash_type must be FP32"));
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

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override {
    return {"layer_norm"};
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
    const Tensor given =
        context.has_input(input) ? context.input(input) : Tensor::Of<float>({}, {0});
    const Strides strides = BroadcastStrides(given.shape(), shape.size());
    if (std::count(strides.begin(), strides.begin() + axis, 0) == axis) {
      std::fill_n(shape.begin(), axis, 1);
    }
    if (given.size() == CountElements(shape)) return given;
    RAGTIME_ASSIGN_OR_RETURN(Tensor spread, context.Allocate(DType::kFloat32, shape));
    CopyBroadcast(given, spread);
    return spread;
  }

  // The optional outputs: each row's mean, and the inverse of its standard deviation.
  void WriteStatistics(OpContext& context, int64_t rows, int64_t columns) const {
    const auto count = static_cast<double>(columns);
    for (int64_t row = 0; row < rows; ++row) {
      const float* x = context.input(0).data<float>() + row * columns;
      const double mean = std::accumulate(x, x + columns, 0.0) / count;
      context.output(1).mutable_data<float>()[row] = static_cast<float>(mean);
      if (context.output_count() < 3) continue;
      const double squares = std::accumulate(
          x, x + columns, 0.0, [&](double sum, float v) { return sum + (v - mean) * (v - mean); });
      context.output(2).mutable_data<float>()[row] =
          static_cast<float>(1 / std::sqrt(squares / count + epsilon_));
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
