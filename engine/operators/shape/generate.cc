// Operators whose output's size is an input: Expand, ConstantOfShape and Range.

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/framework/define.h"
#include "engine/operators/shape/copying.h"

namespace ragtime::ops {
namespace {

absl::Status BroadcastToList(DimSpan shape, const ValueInfo& list, absl::Span<ValueInfo> out) {
  std::optional<Dims> sizes = list.Elements();
  if (!sizes) return Unranked(out);
  for (Dim& size : *sizes) {
    if (size.is_size()) continue;
    if (size.is_number()) return Invalid("shape {} has a negative size", ToString(*sizes));
    size = Dim::Unknown(size.sources());
  }
  RAGTIME_ASSIGN_OR_RETURN(out[0].shape, Broadcast(shape, *sizes));
  return absl::OkStatus();
}

// max(ceil((limit - start) / delta), 0), without overflow.
template <typename T>
int64_t CountSteps(T start, T limit, T delta) {
  if (!(delta > 0 ? limit > start : limit < start)) return 0;
  if constexpr (std::is_floating_point_v<T>) {
    return Convert<int64_t>(std::ceil((static_cast<double>(limit) - start) / delta));
  } else {
    const auto distance = [](int64_t a, int64_t b) {
      return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
    };
    const uint64_t steps = (distance(limit, start) - 1) / distance(delta, 0) + 1;
    return static_cast<int64_t>(std::min<uint64_t>(steps, std::numeric_limits<int64_t>::max()));
  }
}

}  // namespace

class Expand : public Operator {
  bool ForwardsElements(int input) const override { return input == 0; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return BroadcastToList(in[0].shape, in[1], out);
  }

  absl::Status Compute(OpContext& context) const override {
    CopyBroadcast(context.parallel(), context.input(0), context.output());
    return absl::OkStatus();
  }
};

class ConstantOfShape : public Operator {
 public:
  explicit ConstantOfShape(NodeReader& node)
      : value_(node.Find<Tensor>("value").value_or(Tensor::Of<float>({}, {0}))) {
    node.Fail(CheckScalar(ValueInfo::Of(value_), "the value"));
  }

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return value_.dtype(); }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    return BroadcastToList({}, in[0], out);
  }

  absl::Status Compute(OpContext& context) const override {
    CopyBroadcast(context.parallel(), value_.Reshaped({}), context.output());
    return absl::OkStatus();
  }

 private:
  const Tensor value_;
};

class Range : public Operator {
  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    for (const ValueInfo& input : in) RAGTIME_RETURN_IF_ERROR(CheckScalar(input, "each input"));
    if (!std::ranges::all_of(in, &ValueInfo::is_constant)) {
      out[0].shape = {SymbolicCount(in)};
      return absl::OkStatus();
    }
    if (in[2].tensor->DoubleAt(0) == 0) return Invalid("a range's step cannot be 0");
    out[0].shape = {Dispatch<kWideNumbers>(in[0].dtype, [&]<typename T>(T) {
      return CountSteps(*in[0].tensor->data<T>(), *in[1].tensor->data<T>(),
                        *in[2].tensor->data<T>());
    })};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    Dispatch<kWideNumbers>(context.output().dtype(), [&]<typename T>(T) {
      const auto start = static_cast<Wrapping<T>>(*context.input(0).data<T>());
      const auto delta = static_cast<Wrapping<T>>(*context.input(2).data<T>());
      T* to = context.output().mutable_data<T>();
      context.parallel().For(context.output().size(), 1, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          to[i] = static_cast<T>(start + static_cast<Wrapping<T>>(i) * delta);
      });
    });
    return absl::OkStatus();
  }

  static Dim SymbolicCount(ValueInfos in) {
    const auto scalar = [&](int i) { return in[i].Elements().value_or(Dims{Dim::Unknown()})[0]; };
    const Dim span = scalar(1) - scalar(0);
    if (scalar(2) == 1 && span.is_size()) return span;
    return Dim::Unknown(span.sources() | scalar(2).sources());
  }
};

std::unique_ptr<Operator> MakeExpand(NodeReader& node) { return Make<Expand>(node); }
std::unique_ptr<Operator> MakeConstantOfShape(NodeReader& node) {
  return Make<ConstantOfShape>(node);
}
std::unique_ptr<Operator> MakeRange(NodeReader& node) { return Make<Range>(node); }

}  // namespace ragtime::ops
