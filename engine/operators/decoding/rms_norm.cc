#include "engine/framework/define.h"
#include "kernels/f32/normalize.h"

namespace ragtime::ops {

// FuseRmsNorm makes this node, with a constant scale for each column.
class RmsNorm : public Operator {
 public:
  explicit RmsNorm(NodeReader& node) : isa_(node.isa()), epsilon_(node.Require<float>("epsilon")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    out[0].shape = in[0].shape;
    return CheckBroadcastsTo(in[1].shape, in[0].shape);
  }

  std::optional<int> RowRank(ValueInfos /*in*/) const override { return 1; }

  KernelInfo Describe(ValueInfos /*in*/, ValueInfos /*out*/) const override { return {"rms_norm"}; }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const int64_t columns = x.shape().back();
    context.parallel().For(x.size() / columns, columns, [&](int64_t begin, int64_t end) {
      kernels::RmsNorm(isa_, x.data<float>() + begin * columns, context.input(1).data<float>(),
                       epsilon_, context.output().mutable_data<float>() + begin * columns,
                       end - begin, columns);
    });
    return absl::OkStatus();
  }

 private:
  const kernels::Isa isa_;
  const float epsilon_;
};

std::unique_ptr<Operator> MakeRmsNorm(NodeReader& node) { return Make<RmsNorm>(node); }

}  // namespace ragtime::ops
