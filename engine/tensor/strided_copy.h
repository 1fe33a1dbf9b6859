// The one loop behind slices, transposes, broadcasts, concatenation and padding.

#ifndef RAGTIME_ENGINE_TENSOR_STRIDED_COPY_H_
#define RAGTIME_ENGINE_TENSOR_STRIDED_COPY_H_

#include "engine/tensor/blocks.h"

namespace ragtime {

// Copies between two matrices of one shape that do not overlap. T is an unsigned integer.
template <typename T>
void CopyMatrix(kernels::Matrix<const T> from, kernels::Matrix<T> to);

// The work of CopyStrided, in blocks that may be copied in any order. The shape must not be empty.
class StridedCopy {
 public:
  StridedCopy(Ints shape, int64_t element_bytes, const std::byte* from, Ints from_strides,
              std::byte* to, Ints to_strides);

  const Blocks& blocks() const { return blocks_; }
  void Run(int64_t first_block, int64_t last_block) const;

 private:
  const Blocks blocks_;
  const int64_t element_bytes_;
  const std::byte* const from_;
  std::byte* const to_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_STRIDED_COPY_H_
