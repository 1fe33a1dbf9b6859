// Copies that idle threads share, and that pass checkpoints.

#ifndef RAGTIME_ENGINE_OPERATORS_SHAPE_COPYING_H_
#define RAGTIME_ENGINE_OPERATORS_SHAPE_COPYING_H_

#include "engine/framework/parallel.h"
#include "engine/tensor/blocks.h"

namespace ragtime {

// Calls `body` on ranges of the blocks' numbers. `cost` is that of one element.
void ForBlocks(Parallel& parallel, const Blocks& blocks, int64_t cost,
               absl::FunctionRef<void(int64_t begin, int64_t end)> body);

// These do what their namesakes in engine/tensor/strides.h do.
void CopyStrided(Parallel& parallel, Ints shape, int64_t element_bytes, const std::byte* from,
                 Ints from_strides, std::byte* to, Ints to_strides);
void CopyBroadcast(Parallel& parallel, const Tensor& from, Tensor& to);

// Fills `to` with the slices of `from` along `axis` that `indices` name, which must all be in
// range.
void Take(Parallel& parallel, const Tensor& from, int axis, Ints indices, Tensor& to);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_OPERATORS_SHAPE_COPYING_H_
