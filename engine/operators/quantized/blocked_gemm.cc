#include "engine/operators/quantized/blocked_gemm.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::ops {

using kernels::CeilDiv;
using kernels::kSumsWidth;

// A task is up to kSumsWidth columns of one block. If threads share a block, each encodes its own
// copy of the rows.
absl::Status BlockedGemm::Run(Workspace& workspace, Encode encode, Multiply multiply) const {
  const int64_t height = gemm.BlockRows(rows);
  const int64_t blocks = CeilDiv(rows, height);
  const int64_t slices = CeilDiv(gemm.columns, kSumsWidth);
  const int64_t tasks = groups * blocks * slices;
  const int64_t cost =
      std::min<int64_t>(kSumsWidth, gemm.columns) *
      (height + gemm.words + height * gemm.words / Parallel::kMultiplyAddsPerElement);
  const Parallel::Split split = workspace.parallel().Divide(tasks, cost);

  const auto room = [&](int64_t words) {
    return kernels::RoundUp(height * words, kernels::kCacheLineFloats);
  };
  const int64_t words_at = room(kSumsWidth);
  const int64_t patches_at = words_at + room(gemm.row_size());
  const int64_t row_scales_at = patches_at + room(CeilDiv(patch_bytes, sizeof(uint32_t)));
  const int64_t size = row_scales_at + room(1);
  RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                           workspace.Allocate(DType::kUint32, {split.threads, size}));

  workspace.parallel().For(split, [&](int thread, int64_t begin, int64_t end) {
    uint32_t* own = scratch.mutable_data<uint32_t>() + thread * size;
    for (int64_t task = begin; task < end;) {
      const int64_t first = task / slices % blocks * height;
      const int64_t group = task / slices / blocks;
      const Block block = {group,
                           first,
                           std::min(height, rows - first),
                           packed + group * gemm.size(),
                           own + words_at,
                           reinterpret_cast<std::byte*>(own + patches_at),
                           reinterpret_cast<float*>(own + row_scales_at),
                           reinterpret_cast<int32_t*>(own)};
      const kernels::EncodedRows encoded = encode(block);
      for (int64_t slice = task % slices; slice < slices && task < end; ++slice, ++task) {
        multiply(block, encoded, slice * kSumsWidth);
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace ragtime::ops
