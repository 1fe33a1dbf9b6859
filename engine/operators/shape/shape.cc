// Shape and Size.

#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

class ShapeOf : public Operator {
 public:
  explicit ShapeOf(NodeReader& node)
      : start_(node.Int("start", 0)), end_(node.Int("end", kMaxRank)) {}

  DType OutputType(Facts /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    out[0].shape = {std::ssize(Chosen(DimSpan(in[0].shape)))};
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    std::ranges::copy(Chosen(Ints(call.input(0).shape())), call.output().mutable_data<int64_t>());
    return absl::OkStatus();
  }

  std::vector<Dim> Contents(Facts in, Ints /*shape*/) const override {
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
  DType OutputType(Facts /*in*/, int /*output*/) const override { return DType::kInt64; }

  absl::Status Infer(Facts /*in*/, absl::Span<Fact> /*out*/) const override {
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    *call.output().mutable_data<int64_t>() = call.input(0).size();
    return absl::OkStatus();
  }

  std::vector<Dim> Contents(Facts in, Ints /*shape*/) const override {
    return {Product(in[0].shape)};
  }
};

template Factory Make<ShapeOf>;
template Factory Make<SizeOf>;

}  // namespace ragtime::ops
