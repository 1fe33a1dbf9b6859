#include "engine/operators/quantized/blocks.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::ops {

using kernels::CeilDiv;
using kernels::kSumsWidth;

// A task is some columns of one block. Threads that share a block each encode it.
absl::Status BlockedProduct::Run(
    Workspace& workspace, absl::FunctionRef<kernels::WordRows(const Block&)> encode,
    absl::FunctionRef<void(const Block&, const kernels::WordRows&, int64_t)> multiply) const {
  const int64_t height = product.BlockRows(rows);
  const int64_t blocks = CeilDiv(rows, height);
  const int64_t slices = CeilDiv(product.columns, kSumsWidth);
  const int64_t tasks = groups * blocks * slices;
  const int64_t cost =
      std::min<int64_t>(kSumsWidth, product.columns) *
      (height + product.words + height * product.words / Parallel::kMultiplyAddsPerElement);
  const int64_t parts = workspace.parallel().Parts(tasks, cost);

  const auto room = [&](int64_t words) {
    return kernels::RoundUp(height * words, kernels::kCacheLineFloats);
  };
  const int64_t words_at = room(kSumsWidth);
  const int64_t patches_at = words_at + room(product.row_size());
  const int64_t commons_at = patches_at + room(CeilDiv(patch_bytes, sizeof(uint32_t)));
  const int64_t size = commons_at + room(1);
  RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, workspace.Allocate(DType::kUint32, {parts, size}));

  workspace.parallel().ForParts(parts, [&](int64_t part) {
    uint32_t* own = scratch.mutable_data<uint32_t>() + part * size;
    for (int64_t task = tasks * part / parts, end = tasks * (part + 1) / parts; task < end;) {
      const int64_t first = task / slices % blocks * height;
      const int64_t group = task / slices / blocks;
      const Block block = {group,
                           first,
                           std::min(height, rows - first),
                           packed + group * product.size(),
                           own + words_at,
                           reinterpret_cast<std::byte*>(own + patches_at),
                           reinterpret_cast<float*>(own + commons_at),
                           reinterpret_cast<int32_t*>(own)};
      const kernels::WordRows encoded = encode(block);
      for (int64_t slice = task % slices; slice < slices && task < end; ++slice, ++task) {
        multiply(block, encoded, slice * kSumsWidth);
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace ragtime::ops
