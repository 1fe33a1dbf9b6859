#include <algorithm>
#include <limits>

#include "engine/operators/elementwise/elementwise.h"

namespace ragtime::ops {

class Clip : public Elementwise {
 public:
  explicit Clip(NodeReader& node) {
    if (node.opset() >= 11) return;
    low_ = node.Float("min", std::numeric_limits<float>::lowest());
    high_ = node.Float("max", std::numeric_limits<float>::max());
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[1], "min"));
    RAGTIME_RETURN_IF_ERROR(CheckScalar(in[2], "max"));
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  std::optional<int> RowRank(ValueInfos in) const override {
    const auto shared = [](const ValueInfo& bound) {
      return !bound.present() || bound.is_constant();
    };
    return shared(in[1]) && shared(in[2]) ? std::optional(0) : std::nullopt;
  }

  absl::Status Compute(OpContext& context) const override {
    Dispatch<kNumbers>(context.input(0).dtype(), [&]<typename T>(T) {
      const T low = context.has_input(1) ? *context.input(1).data<T>() : Convert<T>(low_);
      const T high = context.has_input(2) ? *context.input(2).data<T>() : Convert<T>(high_);
      Map<T>(context, [=](T x) { return std::min(std::max(x, low), high); });
    });
    return absl::OkStatus();
  }

 private:
  float low_ = -std::numeric_limits<float>::infinity();
  float high_ = std::numeric_limits<float>::infinity();
};

std::unique_ptr<Operator> MakeClip(NodeReader& node) { return Make<Clip>(node); }

}  // namespace ragtime::ops
