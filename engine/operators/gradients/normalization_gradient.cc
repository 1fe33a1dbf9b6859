// ragtime.NormalizationGradient. With n = (x - mean(x)) / deviation, it computes
//   dx = (dy - mean(dy) - n * mean(dy * n)) / deviation

#include <cmath>

#include "engine/framework/define.h"

namespace ragtime::ops {
namespace {

// Each lane of a vector has a sum of its own, so the order depends only on the count.
template <typename T>
double MeanOf(int64_t count, const auto& term) {
  constexpr int kLanes = 16;
  T sums[kLanes] = {};
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += term(i + lane);
  }
  double sum = 0;
  for (; i < count; ++i) sum += term(i);
  for (const T each : sums) sum += each;
  return sum / static_cast<double>(count);
}

}  // namespace

class NormalizationGradient : public Operator {
 public:
  explicit NormalizationGradient(NodeReader& node)
      : axis_(node.Require<int64_t>("axis")), epsilon_(node.Require<float>("epsilon")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    if (!MayEqual(in[0].shape, in[1].shape)) return Invalid("its inputs differ in shape");
    out[0].shape = in[0].shape;
    return ResolveAxis(axis_, in[0].rank()).status();
  }

  std::optional<int> RowRank(ValueInfos in) const override {
    if (in[0].is_constant() || in[1].is_constant()) return std::nullopt;
    return AxesFrom(axis_, in[0]);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t width = CountElements(x.shape(), AxisIn(x, axis_));
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      context.parallel().For(x.size() / width, 4 * width, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin * width; at < end * width; at += width) {
          ComputeRow(x.data<T>() + at, context.input(1).data<T>() + at, width,
                     context.output().mutable_data<T>() + at);
        }
      });
    });
    return absl::OkStatus();
  }

 private:
  template <typename T>
  void ComputeRow(const T* x, const T* dy, int64_t width, T* dx) const {
    const auto mean = static_cast<T>(MeanOf<T>(width, [=](int64_t i) { return x[i]; }));
    const double variance =
        MeanOf<T>(width, [=](int64_t i) { return (x[i] - mean) * (x[i] - mean); }) + epsilon_;
    const auto shift = static_cast<T>(MeanOf<T>(width, [=](int64_t i) { return dy[i]; }));
    const auto tilt = static_cast<T>(
        MeanOf<T>(width, [=](int64_t i) { return dy[i] * (x[i] - mean); }) / variance);
    const auto scale = static_cast<T>(1 / std::sqrt(variance));
#pragma omp simd
    for (int64_t i = 0; i < width; ++i) dx[i] = (dy[i] - shift - (x[i] - mean) * tilt) * scale;
  }

  const int64_t axis_;
  const float epsilon_;
};

std::unique_ptr<Operator> MakeNormalizationGradient(NodeReader& node) {
  return Make<NormalizationGradient>(node);
}

}  // namespace ragtime::ops
