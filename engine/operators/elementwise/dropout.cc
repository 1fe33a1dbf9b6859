#include <algorithm>

#include "engine/framework/define.h"

namespace ragtime::ops {

// At inference, nothing is dropped.
class Dropout : public Operator {
 public:
  explicit Dropout(NodeReader& node) {
    node.Ignore("ratio");
    node.Ignore("seed");
    if (node.has_input(2) && node.input(2).fact.StaticElements() != Shape{0}) {
      node.Fail(Unsupported("training mode is not supported"));
    }
  }

  DType OutputType(Facts in, int output) const override {
    return output == 0 ? in[0].dtype : DType::kBool;
  }

  absl::Status Infer(Facts in, absl::Span<Fact> out) const override {
    for (Fact& fact : out) fact.shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(Call& call) const override {
    const Tensor& x = call.input(0);
    std::copy_n(x.data(), x.byte_size(), call.output().mutable_data());
    if (call.output_count() > 1) std::fill_n(call.output(1).mutable_data<bool>(), x.size(), true);
    return absl::OkStatus();
  }
};

template Factory Make<Dropout>;

}  // namespace ragtime::ops
