#include <algorithm>

#include "engine/operators/lookup.h"

namespace ragtime::ops {

class ScatterElements : public Lookup {
 public:
  explicit ScatterElements(NodeReader& node)
      : Lookup(node),
        axis_(node.Int("axis", 0)),
        reduction_(node.Choice<Reduction>("reduction", {"none", "add", "mul", "max", "min"})) {}

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    out[0].shape = in[0].shape;
    if (!MayEqual(in[1].shape, in[2].shape)) {
      return Invalid("the indices have shape {}, but the updates {}", ToString(in[1].shape),
                     ToString(in[2].shape));
    }
    return CheckElements(in, axis_);
  }

  absl::Status Compute(Call& call) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor offsets, ElementOffsets(call, axis_));
    CopyBroadcast(call.input(0), call.output());
    Dispatch<kComputable>(call.output().dtype(), [&]<typename T>(T) {
      for (int64_t i = 0, count = offsets.size(); i < count; ++i) {
        T& element = call.output().mutable_data<T>()[offsets.data<int64_t>()[i]];
        element = Combine(element, call.input(2).data<T>()[i]);
      }
    });
    return absl::OkStatus();
  }

 private:
  enum Reduction { kNone, kAdd, kMul, kMax, kMin };

  template <typename T>
  T Combine(T old, T update) const {
    switch (reduction_) {
      case kAdd:
        return static_cast<T>(std::plus<Wrapping<T>>()(old, update));
      case kMul:
        return static_cast<T>(std::multiplies<Wrapping<T>>()(old, update));
      case kMax:
        return std::max(old, update);
      case kMin:
        return std::min(old, update);
      default:
        return update;
    }
  }

  const int64_t axis_;
  const Reduction reduction_;
};

template Factory Make<ScatterElements>;

}  // namespace ragtime::ops
