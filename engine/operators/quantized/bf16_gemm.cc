#include "engine/operators/quantized/bf16_gemm.h"

#include "engine/framework/fused.h"
#include "engine/operators/quantized/output_stage.h"
#include "kernels/quantized/bf16_gemm.h"

namespace ragtime::ops {

Bf16Gemm::Bf16Gemm(kernels::Isa isa)
    : NarrowingGemm(isa, *kernels::GemmTiles(isa, kernels::Element::kBf16).back(),
                    kernels::SumKind::kFloats) {}

FilterPacker Bf16Gemm::Packer() { return {"bf16", {kWeights, kBias}}; }

void Bf16Gemm::Pack(const Filters& filters, ValueInfos in, Tensor& packed) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = OutputStage::Pack(filters, {.bias = in[kBias].tensor}, packed);
  for (int64_t group = 0; group < filters.groups; ++group) {
    const auto bank = FiltersOfGroup<float>(filters, *in[kWeights].tensor, group);
    for (int64_t filter = 0; filter < filters.filters; ++filter) {
      kernels::PackBf16Weights(gemm, bank, filter, weights + group * gemm.size());
    }
  }
}

void Bf16Gemm::PackRows(const Filters& filters, ValueInfos in, const Tensor& rows, int64_t first,
                        Tensor& packed) const {
  if (first == 0) OutputStage::Pack(filters, {.bias = in[kBias].tensor}, packed);
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = packed.mutable_data<uint32_t>() + OutputStage::PackedSize(filters);
  for (int64_t row = 0; row < rows.shape()[0]; ++row)
    kernels::PackBf16Weights(gemm, RowAsFilter<float>(rows, row), first + row, weights);
}

void Bf16Gemm::Narrow(const kernels::PackedGemm& gemm, kernels::Matrix<const float> rows,
                      uint32_t* words, float* scales) const {
  kernels::EncodeBf16Rows(isa(), gemm, rows, words);
  FillRows(scales, rows.rows, 1.0F);
}

kernels::PackedGemm Bf16Gemm::GemmFor(const Filters& filters) const {
  return kernels::PackedBf16Gemm(tile(), filters.depth(), filters.filters);
}

}  // namespace ragtime::ops
