#ifndef RAGTIME_ENGINE_OPERATORS_INDEX_SORT_H_
#define RAGTIME_ENGINE_OPERATORS_INDEX_SORT_H_

#include <algorithm>
#include <cstdint>

#include "engine/framework/parallel.h"

namespace ragtime::ops {

// Sorts the first `count` of the indices in [first, last), as std::partial_sort does. It allocates
// nothing, and has checkpoints. `before` must never find two indices equal. If the computation is
// stopped, the indices are left in no particular order.
template <typename Before>
void SortIndices(int64_t* first, int64_t count, int64_t* last, const Before& before, Pacer& pacer) {
  constexpr int64_t kShort = 16 << 10;
  if (count == 0 || !pacer.Continue(last - first)) return;
  if (count > kShort) {
    const int64_t half = count / 2;
    std::nth_element(first, first + half, last, before);
    SortIndices(first, half, first + half, before, pacer);
    SortIndices(first + half, count - half, last, before, pacer);
  } else if (first + count == last) {
    std::sort(first, last, before);
  } else {
    std::partial_sort(first, first + count, last, before);
  }
}

}  // namespace ragtime::ops

#endif  // RAGTIME_ENGINE_OPERATORS_INDEX_SORT_H_
