// Gives a quantised GEMM its input rows. Each row is a patch: the values that one output pixel
// reads from one group's channels. The patches of a matrix multiplication or a 1x1 convolution are
// the rows of its input, and need no copy.

#ifndef RAGTIME_ENGINE_OPERATORS_QUANTIZED_IM2COL_H_
#define RAGTIME_ENGINE_OPERATORS_QUANTIZED_IM2COL_H_

#include "absl/functional/function_ref.h"
#include "engine/operators/conv/filters.h"
#include "engine/operators/conv/pixels.h"
#include "engine/operators/quantized/blocked_gemm.h"
#include "kernels/matrix.h"

namespace ragtime::ops {

class Im2col {
 public:
  // Writes one group's channels of a pixel that lies in the padding. They start as zero bytes.
  using FillPadding = absl::FunctionRef<void(absl::Span<std::byte> pixel)>;

  // A gathered patch is padded to a multiple of `words` 32-bit words.
  Im2col(const Filters& filters, const Pixels& pixels, int64_t words = 1);

  // Returns the size of a gathered patch in bytes, with its padding.
  int64_t patch_stride() const { return patch_stride_; }

  // Returns the patches of the block's rows from `begin` to `end`, which all belong to `part`. They
  // stay where they lie in the input if they can, and are otherwise gathered.
  kernels::Matrix<const std::byte> Patches(const Block& block, const Pixels::Part& part,
                                           int64_t begin, int64_t end,
                                           FillPadding fill_padding) const;

  // Copies those patches to their rows of block.patches, and returns the copies.
  kernels::Matrix<const std::byte> Gather(const Block& block, const Pixels::Part& part,
                                          int64_t begin, int64_t end,
                                          FillPadding fill_padding) const;

  // If the inputs already hold all the block's patches as Gather would lay them out, returns the
  // first patch. Otherwise returns null.
  const std::byte* BlockInPlace(const Block& block) const;

 private:
  const Pixels& pixels_;
  const int64_t groups_;
  const int64_t taps_;
  const int64_t pixel_bytes_;  // The size of one input pixel, with the channels of all groups.
  const int64_t group_bytes_;  // The size of one group's part of that.
  const int64_t patch_stride_;
};

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_QUANTIZED_IM2COL_H_
