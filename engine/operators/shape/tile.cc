#include "engine/framework/define.h"
#include "engine/operators/shape/copying.h"
#include "engine/tensor/strides.h"

namespace ragtime::ops {

class Tile : public Operator {
  bool ForwardsElements(int input) const override { return input == 0; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims repeats = in[1].Elements().value_or(Dims(in[0].rank(), Dim::Unknown()));
    const auto negative = [](const Dim& times) { return times.is_number() && times.number() < 0; };
    if (!MayEqual(in[1].shape, {in[0].rank()}) || std::ranges::any_of(repeats, negative)) {
      return Invalid("cannot repeat {} by {}", ToString(in[0].shape), ToString(repeats));
    }
    for (int axis = 0; axis < in[0].rank(); ++axis)
      out[0].shape.push_back(in[0].shape[axis] * repeats[axis]);
    return absl::OkStatus();
  }

  // Each axis becomes two, and the input is broadcast along the first of them.
  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    Shape once, repeated;
    for (int axis = 0; axis < x.rank(); ++axis) {
      once.insert(once.end(), {1, x.shape()[axis]});
      repeated.insert(repeated.end(), {context.input(1).IntAt(axis), x.shape()[axis]});
    }
    Tensor y = context.output().Reshaped(repeated);
    CopyBroadcast(context.parallel(), x.Reshaped(once), y);
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeTile(NodeReader& node) { return Make<Tile>(node); }

}  // namespace ragtime::ops
