// LayerNormalization along the last axis, with a constant scale and bias.

#include "engine/operators/opencl/define.h"
#include "kernels/opencl/layer_norm.h"

namespace ragtime::ops::cl {
namespace {

class LayerNormalization : public DeviceOperator {
 public:
  explicit LayerNormalization(Parts& parts)
      : DeviceOperator(parts, "layer_norm"), epsilon_(parts.node.Float("epsilon", 1e-5F)) {
    NodeReader& node = parts.node;
    const ValueInfo& x = node.input(kX).info;
    const int64_t axis = node.Int("axis", -1);
    const bool along_last_axis = x.rank() > 0 && (axis == -1 || axis == x.rank() - 1);
    if (!along_last_axis || !x.shape.back().is_number() || node.output_count() > 1) {
      node.Fail(
          Unsupported("it has statistics as outputs, or more than a last axis of fixed size"));
      return;
    }
    length_ = x.shape.back().number();
    for (const int i : {kScale, kBias}) {
      if (!node.has_input(i)) continue;
      const ValueInfo& factor = node.input(i).info;
      if (!factor.is_constant() || factor.tensor->shape() != Shape{length_}) {
        node.Fail(Unsupported("its scale and its bias are not constant vectors"));
      }
    }
  }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    opencl::LayerNorm norm = {.storage = storage(),
                              .length = length_,
                              .epsilon = epsilon_,
                              .input = InputMemory(items, kX),
                              .scale = InputMemory(items, kScale),
                              .bias = InputMemory(items, kBias),
                              .output = OutputMemory(items)};
    for (const OpContext& context : items) {
      const Tensor x = Operand(context, kX);
      norm.items.push_back({x.size() / length_, OffsetOf(x)});
    }
    return norm.Run(stream);
  }

 private:
  enum Input { kX, kScale, kBias };

  const float epsilon_;
  int64_t length_ = 0;
};

}  // namespace

std::unique_ptr<Operator> MakeLayerNormalization(Parts& parts) {
  return std::make_unique<LayerNormalization>(parts);
}

}  // namespace ragtime::ops::cl
