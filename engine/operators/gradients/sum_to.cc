// ragtime.SumTo undoes a broadcast whose axes are known only from an item's own shapes.

#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

class SumTo : public Operator {
 public:
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const std::optional<Dims> shape = in[1].Elements();
    if (!shape) return Unranked(out);
    out[0].shape = *shape;
    return CheckBroadcastsTo(*shape, in[0].shape);
  }

  // Mostly it turns out that nothing was broadcast.
  bool AliasesFor(Ints input, Ints output) const override {
    return CountElements(input) == CountElements(output);
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    Tensor& y = context.output();
    // A sum would turn -0 into 0, which the item does not get where it is aliased.
    if (x.size() == y.size()) {
      std::copy_n(x.data(), x.byte_size(), y.mutable_data());
      return absl::OkStatus();
    }
    const Walk walk(x.shape(), {BroadcastStrides(y.shape(), x.rank())});
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      std::fill_n(y.mutable_data<T>(), y.size(), 0);
      const auto add = [&](const Walk::Run& run) {
        const T* from = x.data<T>() + run.position;
        T* to = y.mutable_data<T>() + run.offsets[0];
        for (int64_t i = 0; i < run.count; ++i) to[i * run.steps[0]] += from[i];
      };
      constexpr int64_t kPart = 1 << 16;
      Pacer pacer(context.parallel());
      for (int64_t begin = 0; begin < walk.size() && pacer.Continue(kPart); begin += kPart)
        walk.Visit(begin, std::min(begin + kPart, walk.size()), add);
    });
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeSumTo(NodeReader& node) { return Make<SumTo>(node); }

}  // namespace ragtime::ops
