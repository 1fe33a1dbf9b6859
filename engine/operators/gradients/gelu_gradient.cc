// ragtime.GeluGradient computes dy * (Phi(x) + x * phi(x)) in FP32, where phi is the normal density
// and Phi its integral. It takes a block at a time, so its passes stay in the cache.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {

class GeluGradient : public Elementwise {
 public:
  explicit GeluGradient(NodeReader& node) : isa_(node.isa()) {}

  absl::Status Compute(OpContext& context) const override {
    const auto compute = [&](const Stretch& stretch) {
      for (int64_t at = 0; at < stretch.count; at += kBlock) {
        ComputeBlock(stretch.operand<float>(0) + at, stretch.operand<float>(1) + at,
                     std::min(kBlock, stretch.count - at), stretch.results<float>() + at);
      }
    };
    ForEachStretch(context, {&context.input(0), &context.input(1)}, compute, /*cost=*/4);
    return absl::OkStatus();
  }

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override { return {"unary"}; }

 private:
  static constexpr int64_t kBlock = 768;

  void ComputeBlock(const float* dy, const float* x, int64_t count, float* dx) const {
    constexpr float kRootOfHalf = std::numbers::sqrt2_v<float> / 2;
    constexpr float kPeak = kRootOfHalf * std::numbers::inv_sqrtpi_v<float>;
    alignas(64) float erfs[kBlock];
    alignas(64) float exps[kBlock];
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      erfs[i] = x[i] * kRootOfHalf;
      exps[i] = -erfs[i] * erfs[i];
    }
    kernels::Activate(isa_, {kernels::UnaryFunction::kErf}, {erfs, 1, count});
    kernels::Activate(isa_, {kernels::UnaryFunction::kExp}, {exps, 1, count});
#pragma omp simd
    for (int64_t i = 0; i < count; ++i)
      dx[i] = dy[i] * (0.5F + 0.5F * erfs[i] + kPeak * x[i] * exps[i]);
  }

  const kernels::Isa isa_;
};

std::unique_ptr<Operator> MakeGeluGradient(NodeReader& node) { return Make<GeluGradient>(node); }

}  // namespace ragtime::ops
