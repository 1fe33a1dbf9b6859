// Sparse tensors as they arrive, and the two forms that the engine turns them into.

#ifndef RAGTIME_ENGINE_SPARSE_SPARSE_TENSOR_H_
#define RAGTIME_ENGINE_SPARSE_SPARSE_TENSOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "engine/tensor/tensor.h"

namespace ragtime {

// Compressed rows, as three ordinary tensors. A row is one index of all the axes but the last.
struct SparseRows {
  // INT32 [..., 2], with the leading axes of the dense tensor: where each row's entries begin and
  // end in the other two. Cutting or rearranging those axes does the same to the dense tensor.
  Tensor bounds;
  Tensor columns;  // INT32 [entries]. They ascend within a row.
  Tensor values;   // FP32 [entries]
};

// A tensor in coordinate form. Its entries may come in any order, and those with the same
// coordinates add up, in the order in which they come.
struct SparseTensor {
  // Returns the elements of an FP32 tensor that are not zero.
  static SparseRows Compress(const Tensor& dense);

  // Fails, naming the entry, unless each lies within the shape. The next two need that.
  absl::Status Check() const;
  absl::StatusOr<Tensor> ToDense() const;
  absl::StatusOr<SparseRows> ToRows() const;  // It must be FP32, and have an axis.

  Shape shape;
  Ints coordinates;  // There is one for each axis, for one entry after another.
  Tensor values;     // [entries]
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SPARSE_SPARSE_TENSOR_H_
