// ragtime.Attention, whose operands are read through transposes, as on the CPU.

#include "kernels/opencl/attention.h"

#include <array>

#include "engine/operators/opencl/define.h"

namespace ragtime::ops::cl {
namespace {

// The kernel's axes are the batch, the heads, the rows and the columns.
constexpr size_t kAxes = 4;

// Permutes a tensor's sizes or strides, and fills up the axes that it lacks.
Shape ToKernelAxes(Ints values, Ints order, int64_t filler) {
  Shape permuted = Permuted(Shape(values.begin(), values.end()), order);
  permuted.insert(permuted.begin(), kAxes - order.size(), filler);
  return permuted;
}

opencl::Attention::Strides StridesOf(const Tensor& tensor, Ints order) {
  if (!tensor.present()) return {};
  const Shape strides = ToKernelAxes(BroadcastStrides(tensor.shape(), tensor.rank()), order, 0);
  return {OffsetOf(tensor), strides[0], strides[1], strides[2], strides[3]};
}

class Attention : public DeviceOperator {
 public:
  explicit Attention(Parts& parts)
      : DeviceOperator(parts, "attention"),
        orders_{parts.node.Require<Shape>("q_order"), parts.node.Require<Shape>("k_order"),
                parts.node.Require<Shape>("v_order"), parts.node.Require<Shape>("mask_order")},
        output_order_(InverseOrder(parts.node.Require<Shape>("output_order"))),
        settings_{.storage = storage(),
                  .features = ReadFeatures(parts.node, kQ),
                  .value_features = ReadFeatures(parts.node, kV),
                  .scale = parts.node.Require<float>("scale"),
                  .zero_nan_weights = parts.node.Flag("zero_nan_weights"),
                  .zero_masked_rows = parts.node.Flag("zero_masked_rows")} {
    if (output_order_.size() > kAxes) parts.node.Fail(Unsupported("it has too many axes"));
  }

  bool NeedsFloats(int input) const override { return input == kMask; }

  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const override {
    opencl::Attention attention = settings_;
    attention.queries = InputMemory(items, kQ);
    attention.keys = InputMemory(items, kK);
    attention.values = InputMemory(items, kV);
    attention.mask = InputMemory(items, kMask);
    attention.output = OutputMemory(items);
    for (OpContext& context : items) attention.items.push_back(ItemFor(context));
    return attention.Run(stream);
  }

 private:
  enum Input { kQ, kK, kV, kMask };

  int64_t ReadFeatures(NodeReader& node, Input input) const {
    const Dim size = node.input(input).info.shape[orders_[input].back()];
    if (size.is_number() && size.number() > 0 &&
        size.number() <= opencl::Attention::kMostFeatures) {
      return size.number();
    }
    node.Fail(Unsupported("the size of its heads is dynamic, or too large"));
    return 0;
  }

  opencl::Attention::Item ItemFor(OpContext& context) const {
    const auto strides = [&](Input i) { return StridesOf(Operand(context, i), orders_[i]); };
    const Shape output = ToKernelAxes(context.output().shape(), output_order_, 1);
    opencl::Attention::Item item = {
        .batch = output[0],
        .heads = output[1],
        .query_count = output[2],
        .key_count = ToKernelAxes(Operand(context, kV).shape(), orders_[kV], 1)[2],
        .queries = strides(kQ),
        .keys = strides(kK),
        .values = strides(kV),
        .mask = strides(kMask),
        .output = StridesOf(context.output(), output_order_)};
    std::swap(item.keys.row, item.keys.column);  // The node's k is features x keys.
    return item;
  }

  const std::array<Shape, 4> orders_;
  const Shape output_order_;          // From the output's axes to the kernel's.
  const opencl::Attention settings_;  // All but the memory and the items.
};

}  // namespace

std::unique_ptr<Operator> MakeAttention(Parts& parts) { return std::make_unique<Attention>(parts); }

}  // namespace ragtime::ops::cl
