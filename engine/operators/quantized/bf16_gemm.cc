#include "engine/operators/quantized/bf16_gemm.h"

#include "engine/framework/fused.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "engine/operators/quantized/im2col.h"
#include "engine/operators/quantized/output_stage.h"
#include "kernels/quantized/bf16_gemm.h"

namespace ragtime::ops {

Bf16Gemm::Bf16Gemm(kernels::Isa isa)
    : isa_(isa), tile_(*kernels::GemmTiles(isa, kernels::Element::kBf16).back()) {}

FilterPacker Bf16Gemm::Packer() { return {"bf16", {kWeights, kBias}}; }

int64_t Bf16Gemm::PackedSize(const Filters& filters) const {
  return OutputStage::PackedSize(filters) + filters.groups * GemmFor(filters).size();
}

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

absl::Status Bf16Gemm::Run(const Filters& filters, const Pixels& pixels,
                           Workspace& workspace) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  const Im2col im2col(filters, pixels);
  const OutputStage output(isa_, kernels::SumKind::kFloats, filters, pixels);
  const auto pad_with_zeros = [](absl::Span<std::byte> /*pixel*/) {};
  const auto encode = [&](const Block& block) {
    const auto encode_part = [&](const Pixels::Part& part, int64_t begin, int64_t end) {
      const auto patches = im2col.Patches(block, part, begin, end, pad_with_zeros);
      uint32_t* words = block.words + (begin - block.first) * gemm.row_size();
      kernels::EncodeBf16Rows(isa_, gemm, patches.As<const float>(), words);
    };
    pixels.ForEachPart(block.first, block.end(), encode_part);
    FillRows(block.row_scales, block.rows, 1.0F);
    return gemm.Rows(block.words, block.rows);
  };
  const auto multiply = [&](const Block& block, const kernels::EncodedRows& rows, int64_t column) {
    output.MultiplyAndStore(gemm, block, rows, column);
  };
  const BlockedGemm blocked = {gemm, OutputStage::Weights(filters), pixels.rows(), filters.groups,
                               im2col.patch_stride()};
  return blocked.Run(workspace, encode, multiply);
}

kernels::PackedGemm Bf16Gemm::GemmFor(const Filters& filters) const {
  return kernels::PackedBf16Gemm(tile_, filters.depth(), filters.filters);
}

}  // namespace ragtime::ops
