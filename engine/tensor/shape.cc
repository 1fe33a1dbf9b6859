#include "engine/tensor/shape.h"

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime {

absl::Status CheckShape(Ints shape) {
  if (shape.size() > kMaxRank) {
    return Exhausted("{} axes are more than the {} that a tensor may have", shape.size(), kMaxRank);
  }
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) return Invalid("shape {} has a negative size", ToString(shape));
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      return Exhausted("shape {} overflows the {} elements that a tensor may have", ToString(shape),
                       kMaxElements);
    }
  }
  return absl::OkStatus();
}

std::string ToString(Ints shape) { return "[" + absl::StrJoin(shape, ", ") + "]"; }

}  // namespace ragtime
