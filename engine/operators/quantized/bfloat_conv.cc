#include "engine/framework/define.h"
#include "engine/operators/quantized/narrow_convolution.h"
#include "kernels/quantized/bfloats.h"

namespace ragtime::ops {

// ragtime.Conv or ragtime.Linear, with both factors rounded to BF16. All else is FP32.
class BfloatConv : public NarrowConvolution {
 public:
  explicit BfloatConv(NodeReader& node)
      : NarrowConvolution(node, kernels::Element::kBfloats, "bfloats", {kWeights, kBias}),
        is_matrix_(node.op() == "ragtime.BfloatLinear") {}

  int64_t RowsToFill(ValueInfos in) const override {
    return is_matrix_ ? 0 : NarrowConvolution::RowsToFill(in);
  }

 private:
  kernels::PackedGemm ProductOf(const Filters& filters) const override {
    return kernels::BfloatProduct(tile_, filters.depth(), filters.filters);
  }

  void PackFilter(const Filters& filters, ValueInfos in, int64_t filter,
                  uint32_t* weights) const override {
    const auto [bank, packed] = GroupOf<float>(filters, in, filter, weights);
    kernels::PackBfloats(ProductOf(filters), bank, filter % filters.filters, packed);
  }

  void Encode(const kernels::PackedGemm& product, const OpContext& /*call*/,
              kernels::Matrix<const std::byte> patches, uint32_t* words) const override {
    kernels::EncodeBfloats(isa_, product, patches.As<const float>(), words);
  }

  const bool is_matrix_;
};

template Factory Make<BfloatConv>;

}  // namespace ragtime::ops
