#include "engine/operators/quantized/row_quantized_gemm.h"

#include "engine/framework/fused.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "engine/operators/quantized/im2col.h"
#include "engine/operators/quantized/output_stage.h"
#include "kernels/quantized/int8_gemm.h"
#include "kernels/quantized/quantize_floats.h"

namespace ragtime::ops {

RowQuantizedGemm::RowQuantizedGemm(kernels::Isa isa)
    : isa_(isa), tile_(kernels::FastestInt8Tile(isa)) {}

FilterPacker RowQuantizedGemm::Packer() { return {"int8 from floats", {kWeights, kBias}}; }

int64_t RowQuantizedGemm::PackedSize(const Filters& filters) const {
  return OutputStage::PackedSize(filters) + GemmFor(filters).size();
}

void RowQuantizedGemm::Pack(const Filters& filters, ValueInfos in, Tensor& packed) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = OutputStage::Pack(filters, {.bias = in[kBias].tensor}, packed);
  float* scales = OutputStage::Scales(filters, packed);
  const auto bank = FiltersOfGroup<float>(filters, *in[kWeights].tensor, /*group=*/0);
  for (int64_t filter = 0; filter < filters.filters; ++filter)
    scales[filter] = kernels::QuantizeWeights(isa_, gemm, bank, filter, weights);
}

void RowQuantizedGemm::PackRows(const Filters& filters, ValueInfos in, const Tensor& rows,
                                int64_t first, Tensor& packed) const {
  if (first == 0) OutputStage::Pack(filters, {.bias = in[kBias].tensor}, packed);
  const kernels::PackedGemm gemm = GemmFor(filters);
  uint32_t* weights = packed.mutable_data<uint32_t>() + OutputStage::PackedSize(filters);
  float* scales = OutputStage::Scales(filters, packed) + first;
  for (int64_t row = 0; row < rows.shape()[0]; ++row)
    scales[row] =
        kernels::QuantizeWeights(isa_, gemm, RowAsFilter<float>(rows, row), first + row, weights);
}

absl::Status RowQuantizedGemm::Run(const Filters& filters, const Pixels& pixels,
                                   Workspace& workspace) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  const Im2col im2col(filters, pixels);
  const OutputStage output(isa_, kernels::SumKind::kIntegers, filters, pixels);
  const auto pad_with_zeros = [](absl::Span<std::byte> /*pixel*/) {};
  const auto encode = [&](const Block& block) {
    const auto encode_part = [&](const Pixels::Part& part, int64_t begin, int64_t end) {
      const auto patches = im2col.Patches(block, part, begin, end, pad_with_zeros);
      const int64_t row = begin - block.first;
      kernels::QuantizeRows(isa_, gemm, patches.As<const float>(),
                            block.words + row * gemm.row_size(), block.row_scales + row);
    };
    pixels.ForEachPart(block.first, block.end(), encode_part);
    return gemm.Rows(block.words, block.rows);
  };
  const auto multiply = [&](const Block& block, const kernels::EncodedRows& rows, int64_t column) {
    output.MultiplyAndStore(gemm, block, rows, column);
  };
  const BlockedGemm blocked = {gemm, OutputStage::Weights(filters), pixels.rows(), /*groups=*/1,
                               im2col.patch_stride()};
  return blocked.Run(workspace, encode, multiply);
}

kernels::PackedGemm RowQuantizedGemm::GemmFor(const Filters& filters) const {
  return kernels::PackedInt8Gemm(tile_, filters.depth(), filters.filters, /*symmetric=*/true);
}

}  // namespace ragtime::ops
