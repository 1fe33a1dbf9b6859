// The raw contents of a reply's tensors. They are made as they are sent.

#ifndef RAGTIME_SERVER_API_TENSOR_BYTES_H_
#define RAGTIME_SERVER_API_TENSOR_BYTES_H_

#include <vector>

#include "engine/model/padded_output.h"
#include "server/core/reply.h"

namespace ragtime {

// `padding` is a scalar of the output's type.
Reply ValueBytes(PaddedOutput output, Tensor padding);

// Returns the bools of the output's mask, which are false after each sequence's end. `real` is
// empty or has a list for each sequence. A list that is not empty tells which of its steps are
// true.
Reply MaskBytes(const PaddedOutput& output, std::vector<std::vector<bool>> real = {});

}  // namespace ragtime

#endif  // RAGTIME_SERVER_API_TENSOR_BYTES_H_
