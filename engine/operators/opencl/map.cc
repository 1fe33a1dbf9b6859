// Arithmetic, activations, Expand and Transpose, which are all one kernel.

#include "engine/operators/opencl/map.h"

#include "engine/operators/opencl/define.h"

namespace ragtime::ops::cl {
namespace {

opencl::Map::Item ItemOf(const Walk& walk, const Tensor& a, const Tensor& b) {
  opencl::Map::Item item = {OffsetOf(a), OffsetOf(b)};
  for (const auto& [size, strides] : walk.axes())
    item.axes.push_back({size, strides[0], strides[1]});
  return item;
}

class Mapping : public DeviceOperator {
 protected:
  explicit Mapping(Parts& parts) : DeviceOperator(parts, "map") {}

  virtual opencl::Map::Item ItemFor(OpContext& context) const {
    return Broadcasting(context.output().shape(), Operand(context, 0),
                        function_ ? Operand(context, 1) : Tensor());
  }

  std::optional<kernels::BinaryFunction> function_;
  kernels::Activation activation_;

 private:
  absl::Status Launch(opencl::Stream& stream, absl::Span<OpContext> items) const final {
    opencl::Map map = {.storage = storage(),
                       .a = InputMemory(items, 0),
                       .activation = activation_,
                       .output = OutputMemory(items)};
    if (function_) {
      map.b = InputMemory(items, 1);
      map.function = *function_;
    }
    for (OpContext& context : items) map.items.push_back(ItemFor(context));
    return map.Run(stream);
  }
};

}  // namespace

opencl::Map::Item Broadcasting(Ints shape, const Tensor& a, const Tensor& b) {
  return ItemOf(
      {shape,
       {BroadcastStrides(a.shape(), shape.size()), BroadcastStrides(b.shape(), shape.size())}},
      a, b);
}

class Arithmetic : public Mapping {
 public:
  explicit Arithmetic(Parts& parts) : Mapping(parts) {
    using enum kernels::BinaryFunction;
    const std::string_view op = parts.node.op();
    function_ = op == "Add" ? kAdd : op == "Sub" ? kSub : op == "Mul" ? kMul : kDiv;
  }
};

class Activated : public Mapping {
 public:
  explicit Activated(Parts& parts) : Mapping(parts) {
    const std::optional<kernels::Activation> activation = parts.node.activation();
    if (!activation) parts.node.Fail(Unsupported("its parameters are not constants"));
    activation_ = activation.value_or(activation_);
  }
};

class Expand : public Mapping {
 public:
  explicit Expand(Parts& parts) : Mapping(parts) {}

  bool ForwardsElements(int input) const override { return input == 0; }
};

class Transpose : public Mapping {
 public:
  explicit Transpose(Parts& parts)
      : Mapping(parts), order_(parts.node.Find<Shape>("perm").value_or(Shape())) {}

  bool ForwardsElements(int /*input*/) const override { return true; }

 private:
  opencl::Map::Item ItemFor(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const Strides strides = Permuted(DenseStrides(x.shape()), TransposeOrder(order_, x.rank()));
    return ItemOf({context.output().shape(), {strides}}, x, {});
  }

  const Shape order_;
};

std::unique_ptr<Operator> MakeArithmetic(Parts& parts) {
  return std::make_unique<Arithmetic>(parts);
}
std::unique_ptr<Operator> MakeActivated(Parts& parts) { return std::make_unique<Activated>(parts); }
std::unique_ptr<Operator> MakeExpand(Parts& parts) { return std::make_unique<Expand>(parts); }
std::unique_ptr<Operator> MakeTranspose(Parts& parts) { return std::make_unique<Transpose>(parts); }

}  // namespace ragtime::ops::cl
