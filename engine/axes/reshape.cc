#include "engine/axes/reshape.h"

#include <algorithm>
#include <optional>

namespace ragtime {
namespace {

// Takes factors from the back of the list until their product is `size`. It may split a factor of
// fixed size, as when features are split into heads. If it fails, the list stays as it was.
std::optional<AxisIds> TakeFromBack(const Dim& size, AxisIds& factors, AxisSets& sets) {
  AxisIds left = factors;
  AxisIds taken;
  Dim missing = size;
  while (missing != 1) {
    if (left.empty()) return std::nullopt;
    const Dim next = sets.size(left.back());
    const Dim rest = missing / next;
    if (next != 0 && rest * next == missing) {
      taken.push_back(left.back());
      left.pop_back();
      missing = rest;
      continue;
    }
    const Dim other_part = next / missing;
    if (!next.is_number() || other_part * missing != next) return std::nullopt;
    taken.push_back(sets.Add(missing));
    left.pop_back();
    if (other_part != 1) left.push_back(sets.Add(other_part));
    break;
  }
  factors = std::move(left);
  return taken;
}

// A model may reshape one input to the sizes of another, as PyTorch does with a mask. This ties the
// `factors` to the axes that have those sizes. It returns false if the reshape is not of that kind,
// as when it only reorders the factors.
bool TieToOtherAxes(const AxisIds& factors, DimSpan shape, AxisSets& sets,
                    absl::Span<AxisId> result) {
  AxisIds others;
  for (const Dim& size : shape) {
    if (size != 1) others.push_back(sets.Find(size));
  }
  const auto is_foreign = [&](AxisId other) {
    return other != kNoAxis &&
           std::ranges::none_of(factors, [&](AxisId factor) { return sets.Same(factor, other); });
  };
  if (others.size() != factors.size() || !std::ranges::all_of(others, is_foreign)) return false;
  for (size_t axis = 0, next = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    result[axis] = sets.Tie(factors[next], others[next]);
    ++next;
  }
  return true;
}

}  // namespace

// Sizes are matched from the last axis inwards, and then from the first. What is left over in the
// middle is what a -1 in the shape stands for.
AxisIds ReshapeAxes(const AxisIds& axes, DimSpan shape, AxisSets& sets) {
  AxisIds factors;
  for (const AxisId axis : axes) {
    for (const AxisId factor : sets.Factors(axis)) factors.push_back(factor);
  }
  AxisIds result(shape.size(), kNoAxis);
  int first = 0;
  int last = static_cast<int>(shape.size()) - 1;
  for (; last >= first; --last) {
    std::optional<AxisIds> taken = TakeFromBack(shape[last], factors, sets);
    if (!taken) break;
    std::ranges::reverse(*taken);
    result[last] = sets.Flatten(*taken, shape[last]);
  }
  std::ranges::reverse(factors);
  for (; first <= last; ++first) {
    const std::optional<AxisIds> taken = TakeFromBack(shape[first], factors, sets);
    if (!taken) break;
    result[first] = sets.Flatten(*taken, shape[first]);
  }
  std::ranges::reverse(factors);

  const size_t left_over = last + 1 - first;
  if (TieToOtherAxes(factors, shape.subspan(first, left_over), sets,
                     absl::MakeSpan(result).subspan(first, left_over))) {
    return result;
  }
  if (first == last && !factors.empty()) {
    result[first] = sets.Flatten(factors, shape[first]);
  } else if (first > last) {
    // An axis that is squeezed away must have size 1, as the batch of an item has.
    for (const AxisId factor : factors) sets.MarkBatch(factor);
  } else {
    for (const AxisId factor : factors) sets.Mix(factor, Mixing::kUnknown);
  }
  return result;
}

}  // namespace ragtime
