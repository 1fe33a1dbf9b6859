// Deals a product of words out to threads.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_BLOCKS_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_BLOCKS_H_

#include "absl/functional/function_ref.h"
#include "engine/framework/op_context.h"
#include "kernels/quantized/packed_gemm.h"

namespace ragtime::ops {

// Rows of one group, and a thread's scratch space for them.
struct Block {
  int64_t group;
  int64_t first;
  int64_t rows;
  const uint32_t* weights;
  uint32_t* words;
  std::byte* patches;
  float* row_scales;  // One for each row.
  int32_t* sums;
};

struct BlockedProduct {
  // `encode` makes a block's rows, and `multiply` takes them through the columns that go with one.
  absl::Status Run(Workspace& workspace, absl::FunctionRef<kernels::WordRows(const Block&)> encode,
                   absl::FunctionRef<void(const Block&, const kernels::WordRows&, int64_t column)>
                       multiply) const;

  kernels::PackedGemm product;
  const uint32_t* packed;  // One group's after another.
  int64_t rows;
  int64_t groups = 1;
  int64_t patch_bytes = 0;  // Of scratch space for each row.
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_BLOCKS_H_
