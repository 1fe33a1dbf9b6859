// Operators that only give their input another shape.

#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {
namespace {

class Alias : public Operator {
 public:
  bool Aliases() const final { return true; }
  absl::Status Compute(OpContext& /*context*/) const final {
    return absl::InternalError("an alias has nothing to compute");
  }
};

}  // namespace

class Identity : public Alias {
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }
};

class Reshape : public Alias {
 public:
  explicit Reshape(NodeReader& node) : allow_zero_(node.Flag("allowzero")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const std::optional<Dims> target = in[1].Elements();
    if (!target) return Unranked(out);
    const auto refusal = [&] {
      return Invalid("cannot reshape {} to {}", ToString(in[0].shape), ToString(*target));
    };

    Dims& shape = out[0].shape = *target;
    Dim* rest = nullptr;
    for (int i = 0; i < std::ssize(shape); ++i) {
      if (shape[i] == 0 && !allow_zero_) {
        if (i >= in[0].rank()) return refusal();
        shape[i] = in[0].shape[i];
      } else if (shape[i] == -1 && rest == nullptr) {
        shape[i] = 1;
        rest = &shape[i];
      } else if (!shape[i].is_size()) {
        if (shape[i].is_number()) return refusal();
        shape[i] = Dim::Unknown(shape[i].sources());
      }
    }
    const Dim total = NumElements(in[0].shape);
    if (rest != nullptr) {
      if (NumElements(shape) == 0) return refusal();
      *rest = total / NumElements(shape);
    }
    return DefinitelyUnequal(total, NumElements(shape)) ? refusal() : absl::OkStatus();
  }

 private:
  const bool allow_zero_;
};

class Flatten : public Alias {
 public:
  explicit Flatten(NodeReader& node) : axis_(node.Int("axis", 1)) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    int axis = in[0].rank();
    if (axis_ != axis) {
      RAGTIME_ASSIGN_OR_RETURN(axis, ResolveAxis(axis_, in[0].rank()));
    }
    const DimSpan shape = in[0].shape;
    out[0].shape = {NumElements(shape.first(axis)), NumElements(shape.subspan(axis))};
    return absl::OkStatus();
  }

 private:
  const int64_t axis_;
};

class Squeeze : public Alias {
 public:
  explicit Squeeze(NodeReader& node) : axes_(node, "axes", 1) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const std::optional<Shape> given = axes_.Numbers(in);
    if (!given || (given->empty() && !in[0].StaticShape())) return Unranked(out);
    RAGTIME_ASSIGN_OR_RETURN(const Shape axes, ResolveAxes(*given, in[0].rank()));
    for (int i = 0; i < in[0].rank(); ++i) {
      const Dim& size = in[0].shape[i];
      if (axes.empty() ? size != 1 : std::ranges::count(axes, i) == 0) {
        out[0].shape.push_back(size);
      } else if (DefinitelyUnequal(size, 1)) {
        return Invalid("cannot squeeze axis {} of {}", i, ToString(in[0].shape));
      }
    }
    return absl::OkStatus();
  }

 private:
  const IntList axes_;
};

class Unsqueeze : public Alias {
 public:
  explicit Unsqueeze(NodeReader& node) : axes_(node, "axes", 1) {
    if (!axes_.given()) node.Fail(Invalid("it has no axes"));
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const std::optional<Shape> given = axes_.Numbers(in);
    if (!given) return Unranked(out);
    const int rank = in[0].rank() + static_cast<int>(given->size());
    RAGTIME_ASSIGN_OR_RETURN(Shape axes, ResolveAxes(*given, rank));
    std::ranges::sort(axes);
    out[0].shape = in[0].shape;
    for (const int64_t axis : axes) out[0].shape.insert(out[0].shape.begin() + axis, 1);
    return absl::OkStatus();
  }

 private:
  const IntList axes_;
};

std::unique_ptr<Operator> MakeIdentity(NodeReader& node) { return Make<Identity>(node); }
std::unique_ptr<Operator> MakeReshape(NodeReader& node) { return Make<Reshape>(node); }
std::unique_ptr<Operator> MakeFlatten(NodeReader& node) { return Make<Flatten>(node); }
std::unique_ptr<Operator> MakeSqueeze(NodeReader& node) { return Make<Squeeze>(node); }
std::unique_ptr<Operator> MakeUnsqueeze(NodeReader& node) { return Make<Unsqueeze>(node); }

}  // namespace ragtime::ops
