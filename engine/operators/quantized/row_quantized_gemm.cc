#include "engine/operators/quantized/row_quantized_gemm.h"

#include "engine/framework/fused.h"
#include "engine/operators/quantized/output_stage.h"
#include "kernels/quantized/int8_gemm.h"
#include "kernels/quantized/quantize_floats.h"

namespace ragtime::ops {

RowQuantizedGemm::RowQuantizedGemm(kernels::Isa isa)
    : NarrowingGemm(isa, kernels::FastestInt8Tile(isa), kernels::SumKind::kIntegers) {}

FilterPacker RowQuantizedGemm::Packer() { return {"int8 from floats", {kWeights, kBias}}; }

void RowQuantizedGemm::Pack(const Filters& filters, ValueInfos in, Tensor& packed) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = OutputStage::Pack(filters, {.bias = in[kBias].tensor}, packed);
  float* scales = OutputStage::Scales(filters, packed);
  const auto bank = FiltersOfGroup<float>(filters, *in[kWeights].tensor, /*group=*/0);
  for (int64_t filter = 0; filter < filters.filters; ++filter)
    scales[filter] = kernels::QuantizeWeights(isa(), gemm, bank, filter, weights);
}

void RowQuantizedGemm::PackRows(const Filters& filters, ValueInfos in, const Tensor& rows,
                                int64_t first, Tensor& packed) const {
  if (first == 0) OutputStage::Pack(filters, {.bias = in[kBias].tensor}, packed);
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = packed.mutable_data<uint32_t>() + OutputStage::PackedSize(filters);
  float* scales = OutputStage::Scales(filters, packed) + first;
  for (int64_t row = 0; row < rows.shape()[0]; ++row)
    scales[row] =
        kernels::QuantizeWeights(isa(), gemm, RowAsFilter<float>(rows, row), first + row, weights);
}

void RowQuantizedGemm::Narrow(const kernels::PackedGemm& gemm, kernels::Matrix<const float> rows,
                              uint32_t* words, float* scales) const {
  kernels::QuantizeRows(isa(), gemm, rows, words, scales);
}

kernels::PackedGemm RowQuantizedGemm::GemmFor(const Filters& filters) const {
  return kernels::PackedInt8Gemm(tile(), filters.depth(), filters.filters, /*symmetric=*/true);
}

}  // namespace ragtime::ops
