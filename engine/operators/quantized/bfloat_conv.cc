#include "engine/framework/define.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/quantized/bf16_gemm.h"

namespace ragtime::ops {

// ragtime.Conv, with its activations and weights rounded to BF16.
class BfloatConv : public Convolution {
 public:
  explicit BfloatConv(NodeReader& node)
      : Convolution(node, Geometry::kConv, Bf16Gemm::Packer()), gemm_(node.isa()) {}

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    return {gemm_.kernel_name(), MultiplyAdds(FiltersOf(in), out[0].shape)};
  }

 private:
  int64_t PackedSize(const Filters& filters) const override { return gemm_.PackedSize(filters); }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    gemm_.Pack(filters, in, packed);
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    return ForEachPixels(filters, items,
                         [&](Pixels& pixels) { return gemm_.Run(filters, pixels, workspace); });
  }

  const Bf16Gemm gemm_;
};

std::unique_ptr<Operator> MakeBfloatConv(NodeReader& node) { return Make<BfloatConv>(node); }

}  // namespace ragtime::ops
