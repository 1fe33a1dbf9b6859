// The raw contents of a reply's tensors. They are made as they are sent.

#ifndef RAGTIME_SERVER_API_TENSOR_BYTES_H_
#define RAGTIME_SERVER_API_TENSOR_BYTES_H_

#include <vector>

#include "engine/model/padded_output.h"
#include "server/core/reply.h"

namespace ragtime {

// Unlike a Reply, these can be read in any order.
struct TensorBytes {
  Reply ToReply() &&;
  // Returns `count` elements, from the element `first` on.
  Tensor Read(DType dtype, int64_t first, int64_t count) const;

  int64_t size;
  int64_t held_bytes;
  Reply::Source source;
  // If this is set, `source` gives the elements of so many strings, and `size` is that of their
  // records.
  std::optional<int64_t> strings;
};

// `padding` is a scalar of the output's type.
TensorBytes ValueBytes(PaddedOutput output, Tensor padding);

// Returns the bools of the output's mask, which are false after each sequence's end. `real` is
// empty or has a list for each sequence. A list that is not empty tells which of its steps are
// true.
TensorBytes MaskBytes(const PaddedOutput& output, std::vector<std::vector<bool>> real = {});

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_TENSOR_BYTES_H_
