#include "engine/operators/quantized/narrowing_gemm.h"

#include "engine/operators/quantized/blocked_gemm.h"
#include "engine/operators/quantized/im2col.h"
#include "engine/operators/quantized/output_stage.h"

namespace ragtime::ops {

int64_t NarrowingGemm::PackedSize(const Filters& filters) const {
  return OutputStage::PackedSize(filters) + filters.groups * GemmFor(filters).size();
}

absl::Status NarrowingGemm::Run(const Filters& filters, const Pixels& pixels,
                                Workspace& workspace) const {
  const kernels::PackedGemm gemm = GemmFor(filters);
  const Im2col im2col(filters, pixels);
  const OutputStage output(isa_, sums_, filters, pixels);
  const auto pad_with_zeros = [](absl::Span<std::byte> /*pixel*/) {};
  const auto encode = [&](const Block& block) {
    const auto encode_part = [&](const Pixels::Part& part, int64_t begin, int64_t end) {
      const auto patches = im2col.Patches(block, part, begin, end, pad_with_zeros);
      const int64_t row = begin - block.first;
      Narrow(gemm, patches.As<const float>(), block.words + row * gemm.row_size(),
             block.row_scales + row);
    };
    pixels.ForEachPart(block.first, block.end(), encode_part);
    return gemm.Rows(block.words, block.rows);
  };
  const auto multiply = [&](const Block& block, const kernels::EncodedRows& rows, int64_t column) {
    output.MultiplyAndStore(gemm, block, rows, column);
  };
  const BlockedGemm blocked = {gemm, OutputStage::Weights(filters), pixels.rows(), filters.groups,
                               im2col.patch_stride()};
  return blocked.Run(workspace, encode, multiply);
}

}  // namespace ragtime::ops
