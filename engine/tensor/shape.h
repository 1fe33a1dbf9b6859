#ifndef RAGTIME_ENGINE_TENSOR_SHAPE_H_
#define RAGTIME_ENGINE_TENSOR_SHAPE_H_

#include <cstdint>
#include <limits>
#include <string>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"

namespace ragtime {

using Shape = absl::InlinedVector<int64_t, 5>;
using Ints = absl::Span<const int64_t>;

// Kernels index with 32 bits.
inline constexpr int64_t kMaxElements = std::numeric_limits<int32_t>::max();
inline constexpr int kMaxRank = 32;

// Refuses negative sizes (INVALID_ARGUMENT) and shapes past the limits above (RESOURCE_EXHAUSTED).
// Sizes of 0 count as 1 here, so that no stride or loop over a checked shape can overflow.
absl::Status CheckShape(Ints shape);

// The product of the sizes of axes [first, last) of a checked shape.
inline int64_t CountElements(Ints shape, size_t first = 0, size_t last = kMaxRank) {
  int64_t count = 1;
  for (size_t i = first; i < last && i < shape.size(); ++i) count *= shape[i];
  return count;
}

// Returns text such as "[2, 3]".
std::string ToString(Ints shape);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_SHAPE_H_
