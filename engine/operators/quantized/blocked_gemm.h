// Cuts a quantised GEMM into blocks of rows that fit in the cache, and shares them among threads.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_BLOCKED_GEMM_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_BLOCKED_GEMM_H_

#include "absl/functional/function_ref.h"
#include "engine/framework/op_context.h"
#include "kernels/quantized/packed_gemm.h"

namespace ragtime::ops {

// Some consecutive rows of one group's GEMM, and a thread's scratch space for them.
struct Block {
  int64_t end() const { return first + rows; }

  int64_t group;
  int64_t first;  // The index of the first row.
  int64_t rows;
  const uint32_t* weights;  // The group's packed weights.

  uint32_t* words;     // Room for the encoded rows.
  std::byte* patches;  // Room for the rows that Im2col gathers.
  float* row_scales;   // Room for the scale of each row's activations.
  int32_t* sums;       // Room for kernels::kSumsWidth sums in each row.
};

struct BlockedGemm {
  // Puts a block's input rows into the form that the tile reads.
  using Encode = absl::FunctionRef<kernels::EncodedRows(const Block&)>;
  // Multiplies those rows by up to kernels::kSumsWidth of the group's columns, from `column` on,
  // and stores the results.
  using Multiply =
      absl::FunctionRef<void(const Block&, const kernels::EncodedRows&, int64_t column)>;

  absl::Status Run(Workspace& workspace, Encode encode, Multiply multiply) const;

  kernels::PackedGemm gemm;
  const uint32_t* packed;  // The packed weights of one group after another.
  int64_t rows;
  int64_t groups = 1;
  int64_t patch_bytes = 0;  // The room that Block::patches has for each row.
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_BLOCKED_GEMM_H_
