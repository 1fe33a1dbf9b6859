#include <algorithm>

#include "engine/operators/index/lookup.h"
#include "engine/operators/shape/copying.h"

namespace ragtime::ops {

namespace {

class Scattering : public Lookup {
 public:
  explicit Scattering(NodeReader& node)
      : Lookup(node),
        reduction_(node.Choice<Reduction>("reduction", {"none", "add", "mul", "max", "min"})) {}

 protected:
  // Writes the updates, in order, over a copy of the data. Block i goes to block place(i).
  absl::Status Scatter(OpContext& context, int64_t block,
                       absl::FunctionRef<int64_t(int64_t)> place) const {
    CopyBroadcast(context.parallel(), context.input(0), context.output());
    Dispatch<kComputable>(context.output().dtype(), [&]<typename T>(T) {
      Pacer pacer(context.parallel());
      for (int64_t i = 0, count = context.input(2).size() / block;
           i < count && pacer.Continue(block); ++i) {
        T* to = context.output().mutable_data<T>() + place(i) * block;
        const T* updates = context.input(2).data<T>() + i * block;
        if (reduction_ == kNone) {
          std::copy_n(updates, block, to);
          continue;
        }
        for (int64_t j = 0; j < block; ++j) to[j] = Combine(to[j], updates[j]);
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

  const Reduction reduction_;
};

}  // namespace

class ScatterElements : public Scattering {
 public:
  explicit ScatterElements(NodeReader& node) : Scattering(node), axis_(node.Int("axis", 0)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    if (!MayEqual(in[1].shape, in[2].shape)) {
      return Invalid("the indices have shape {}, but the updates {}", ToString(in[1].shape),
                     ToString(in[2].shape));
    }
    return CheckElements(in, axis_);
  }

  absl::Status Compute(OpContext& context) const override {
    RAGTIME_ASSIGN_OR_RETURN(const Tensor offsets, ElementOffsets(context, axis_));
    return Scatter(context, 1, [&](int64_t i) { return offsets.data<int64_t>()[i]; });
  }

 private:
  const int64_t axis_;
};

class ScatterND : public Scattering {
  using Scattering::Scattering;

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    const Dim depth = in[1].rank() > 0 ? in[1].shape.back() : 0;
    if (!depth.is_number()) return absl::OkStatus();
    if (depth.number() >= 1 && depth.number() <= in[0].rank()) {
      Dims updates(in[1].shape.begin(), in[1].shape.end() - 1);
      updates.insert(updates.end(), in[0].shape.begin() + depth.number(), in[0].shape.end());
      if (MayEqual(updates, in[2].shape)) return absl::OkStatus();
    }
    return Invalid("indices of shape {} and updates of shape {} do not fit data of shape {}",
                   ToString(in[1].shape), ToString(in[2].shape), ToString(in[0].shape));
  }

  absl::Status Compute(OpContext& context) const override {
    const Shape& shape = context.input(0).shape();
    const int64_t depth = context.input(1).shape().back();
    RAGTIME_ASSIGN_OR_RETURN(const Tensor checked, CheckedIndices(context, 0, depth));
    return Scatter(context, CountElements(shape, depth), [&](int64_t i) {
      int64_t block = 0;
      for (int64_t k = 0; k < depth; ++k)
        block = block * shape[k] + checked.data<int64_t>()[i * depth + k];
      return block;
    });
  }
};

std::unique_ptr<Operator> MakeScatterElements(NodeReader& node) {
  return Make<ScatterElements>(node);
}
std::unique_ptr<Operator> MakeScatterND(NodeReader& node) { return Make<ScatterND>(node); }

}  // namespace ragtime::ops
