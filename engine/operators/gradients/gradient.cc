// Gradient needs only a shape rule, since Differentiate replaces it.

#include "engine/framework/define.h"
#include "engine/gradients/nodes.h"

namespace ragtime::ops {

class Gradient : public Operator {
 public:
  explicit Gradient(NodeReader& node) { node.Ignore(kRefusesZeros); }

  DType OutputType(ValueInfos in, int output) const override {
    return in[GradientInput::kFirstVariable + output].dtype;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    for (size_t i = 0; i < out.size(); ++i)
      out[i].shape = in[GradientInput::kFirstVariable + i].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& /*context*/) const override {
    return absl::InternalError("a Gradient node has not been replaced");
  }
};

std::unique_ptr<Operator> MakeGradient(NodeReader& node) { return Make<Gradient>(node); }

}  // namespace ragtime::ops
