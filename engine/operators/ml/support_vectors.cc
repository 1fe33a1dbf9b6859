// ragtime.SquaredDistances and ragtime.CouplePairs, which engine/framework/ml.h describes.

#include <numeric>

#include "engine/operators/ml/row_function.h"

namespace ragtime::ops {
namespace {

// A matrix multiplication would be faster, but would lose all digits if the features are far from
// zero, as they are unless a scaler comes first.
class SquaredDistances : public RowFunction {
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(InferRows(in[0], in[1].shape[1], out[0]));
    if (!DefinitelyUnequal(in[0].shape.back(), in[1].shape[0])) return absl::OkStatus();
    return Invalid("a row has {} features, but a support vector has {}",
                   in[0].shape.back().ToString(), in[1].shape[0].ToString());
  }

  void ConstrainDims(ValueInfos in, DimConstraints& constraints) const override {
    constraints.Equal(in[0].shape.back(), in[1].shape[0]);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor &x = context.input(0), &vectors = context.input(1);
    const int64_t features = vectors.shape()[0], count = vectors.shape()[1];
    context.parallel().For(CountRows(x), vectors.size(), [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        float* const sums = context.output().mutable_data<float>() + row * count;
        std::fill_n(sums, count, 0.0F);
        for (int64_t k = 0; k < features; ++k) {
          const float value = x.data<float>()[row * features + k];
          const float* others = vectors.data<float>() + k * count;
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) sums[i] += (value - others[i]) * (value - others[i]);
        }
      }
    });
    return absl::OkStatus();
  }
};

// The second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification by
// Pairwise Coupling" (2004). It minimises p'Qp over the p that sum to 1, one class at a time. The
// search ends where LIBSVM's does, which is early enough to show in the result.
class CouplePairs : public RowFunction {
 public:
  explicit CouplePairs(NodeReader& node) : classes_(node.Require<int64_t>("classes")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return InferRows(in[0], classes_, out[0]);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t pairs = x.shape().back();
    context.parallel().For(CountRows(x), 64 * pairs, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        std::ranges::copy(Minimise(MatrixOf(x.data<float>() + row * pairs)),
                          context.output().mutable_data<float>() + row * classes_);
      }
    });
    return absl::OkStatus();
  }

 private:
  std::vector<double> MatrixOf(const float* pairs) const {
    constexpr double kLeast = 1e-7;
    std::vector<double> q(classes_ * classes_);
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        const double first = std::clamp<double>(*pairs++, kLeast, 1 - kLeast), second = 1 - first;
        q[i * classes_ + i] += second * second;
        q[j * classes_ + j] += first * first;
        q[i * classes_ + j] = q[j * classes_ + i] = -first * second;
      }
    }
    return q;
  }

  std::vector<double> Minimise(const std::vector<double>& q) const {
    constexpr int kMostRounds = 100;
    const double tolerance = 0.005 / static_cast<double>(classes_);
    std::vector<double> p(classes_, 1 / static_cast<double>(classes_)), qp(classes_);
    for (int64_t i = 0; i < classes_; ++i)
      qp[i] = std::inner_product(p.begin(), p.end(), &q[i * classes_], 0.0);
    const auto objective = [&] { return std::inner_product(p.begin(), p.end(), qp.begin(), 0.0); };
    for (int round = 0; round < kMostRounds; ++round) {
      const auto is_level = [&, level = objective()](double slope) {
        return std::abs(slope - level) < tolerance;
      };
      if (std::ranges::all_of(qp, is_level)) break;
      for (int64_t i = 0; i < classes_; ++i) {
        const double change = (objective() - qp[i]) / q[i * classes_ + i];
        p[i] += change;
        for (int64_t j = 0; j < classes_; ++j) {
          qp[j] = (qp[j] + change * q[i * classes_ + j]) / (1 + change);
          p[j] /= 1 + change;
        }
      }
    }
    return p;
  }

  const int64_t classes_;
};

}  // namespace

std::unique_ptr<Operator> MakeSquaredDistances(NodeReader& node) {
  return Make<SquaredDistances>(node);
}
std::unique_ptr<Operator> MakeCouplePairs(NodeReader& node) { return Make<CouplePairs>(node); }

}  // namespace ragtime::ops
