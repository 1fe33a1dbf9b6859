// Shape and Size.

#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

class ShapeOf : public Operator {
 public:
  explicit ShapeOf(NodeReader& node)
      : start_(node.Int("start", 0)), end_(node.Int("end", kMaxRank)) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = {std::ssize(Chosen(DimSpan(in[0].shape)))};
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    std::ranges::copy(Chosen(Ints(context.input(0).shape())),
                      context.output().mutable_data<int64_t>());
    return absl::OkStatus();
  }

  std::vector<Dim> SymbolicValues(ValueInfos in, Ints /*shape*/) const override {
    const DimSpan sizes = Chosen(DimSpan(in[0].shape));
    return {sizes.begin(), sizes.end()};
  }

 private:
  template <typename T>
  absl::Span<T> Chosen(absl::Span<T> sizes) const {
    const auto clamp = [rank = std::ssize(sizes)](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    return sizes.subspan(clamp(start_), std::max<int64_t>(clamp(end_) - clamp(start_), 0));
  }

  const int64_t start_;
  const int64_t end_;
};

class SizeOf : public Operator {
  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(ValueInfos /*in*/, absl::Span<ValueInfo> /*out*/) const override {
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    *context.output().mutable_data<int64_t>() = context.input(0).size();
    return absl::OkStatus();
  }

  std::vector<Dim> SymbolicValues(ValueInfos in, Ints /*shape*/) const override {
    return {NumElements(in[0].shape)};
  }
};

std::unique_ptr<Operator> MakeShapeOf(NodeReader& node) { return Make<ShapeOf>(node); }
std::unique_ptr<Operator> MakeSizeOf(NodeReader& node) { return Make<SizeOf>(node); }

}  // namespace ragtime::ops
