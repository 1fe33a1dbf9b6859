#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

// At inference, nothing is dropped.
class Dropout : public Operator {
 public:
  explicit Dropout(NodeReader& node) {
    node.Ignore("ratio");
    node.Ignore("seed");
    if (node.has_input(2) && node.input(2).info.StaticElements() != Shape{0}) {
      node.Fail(Unsupported("training mode is not supported"));
    }
  }

  DType OutputType(ValueInfos in, int output) const override {
    return output == 0 ? in[0].dtype : DType::kBool;
  }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    for (ValueInfo& info : out) info.shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    std::copy_n(x.data(), x.byte_size(), context.output().mutable_data());
    if (context.output_count() > 1)
      std::fill_n(context.output(1).mutable_data<bool>(), x.size(), true);
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeDropout(NodeReader& node) { return Make<Dropout>(node); }

}  // namespace ragtime::ops
