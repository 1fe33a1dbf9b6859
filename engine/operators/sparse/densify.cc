// ragtime.Densify, which engine/sparse/nodes.h describes.

#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

class Densify : public Operator {
 public:
  explicit Densify(NodeReader& node) : width_(node.Require<int64_t>("width")) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return DType::kFloat32; }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[kBounds].shape;
    out[0].shape.back() = width_;
    return absl::OkStatus();
  }

  bool IsSharedBySequences(int input) const override { return input != kBounds; }

  absl::Status Compute(OpContext& context) const override {
    const int32_t* bounds = context.input(kBounds).data<int32_t>();
    const int32_t* columns = context.input(kColumns).data<int32_t>();
    const float* values = context.input(kValues).data<float>();
    context.parallel().For(context.input(kBounds).size() / 2, width_,
                           [&](int64_t begin, int64_t end) {
                             for (int64_t row = begin; row < end; ++row) {
                               float* to = context.output().mutable_data<float>() + row * width_;
                               std::fill_n(to, width_, 0);
                               for (int32_t i = bounds[2 * row]; i < bounds[2 * row + 1]; ++i)
                                 to[columns[i]] = values[i];
                             }
                           });
    return absl::OkStatus();
  }

 private:
  enum Input { kBounds, kColumns, kValues };

  const int64_t width_;
};

std::unique_ptr<Operator> MakeDensify(NodeReader& node) { return Make<Densify>(node); }

}  // namespace ragtime::ops
