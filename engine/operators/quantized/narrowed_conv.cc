// ragtime.BfloatConv and ragtime.RowQuantizedConv: the narrower forms of ragtime.Conv.

#include "engine/framework/define.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/quantized/bf16_gemm.h"
#include "engine/operators/quantized/row_quantized_gemm.h"

namespace ragtime::ops {

// Takes FP32 activations and weights, and multiplies them in the format of a QuantizedGemm.
template <typename Gemm>
class NarrowedConv : public Convolution {
 public:
  explicit NarrowedConv(NodeReader& node)
      : Convolution(node, Geometry::kConv, Gemm::Packer()), gemm_(node.isa()) {}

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

  const Gemm gemm_;
};

std::unique_ptr<Operator> MakeBfloatConv(NodeReader& node) {
  return Make<NarrowedConv<Bf16Gemm>>(node);
}

std::unique_ptr<Operator> MakeRowQuantizedConv(NodeReader& node) {
  return Make<NarrowedConv<RowQuantizedGemm>>(node);
}

}  // namespace ragtime::ops
