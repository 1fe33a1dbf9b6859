#include "engine/axes/axis_sets.h"

#include <algorithm>

#include "engine/tensor/shape.h"

namespace ragtime {

AxisId AxisSets::Add(const Dim& size) {
  if (size == 1) return kNoAxis;
  const auto axis = static_cast<AxisId>(sets_.size());
  sets_.push_back({.parent = axis, .oldest = axis, .size = size});
  if (!size.is_number() && !size.is_unknown()) by_size_.try_emplace(size.ToString(), axis);
  return axis;
}

AxisId AxisSets::Find(const Dim& size) const {
  const auto found = size.is_number() ? by_size_.end() : by_size_.find(size.ToString());
  return found != by_size_.end() ? found->second : kNoAxis;
}

AxisId AxisSets::OfSize(const Dim& size) {
  const AxisId found = Find(size);
  return found != kNoAxis ? found : Add(size);
}

AxisId AxisSets::Flatten(const AxisIds& factors, const Dim& size) {
  if (factors.size() == 1) return factors[0];
  const AxisId axis = Add(size);
  if (std::ssize(factors) > kMaxRank) {
    // A graph can double the number of factors in a few nodes, so they are tracked only up to the
    // highest rank of a tensor.
    for (const AxisId factor : factors) Mix(factor, Mixing::kUnknown);
  } else if (axis != kNoAxis) {
    sets_[axis].factors = factors;
  }
  return axis;
}

AxisId AxisSets::Concatenate(const AxisIds& parts, DimSpan sizes, const Dim& size) {
  const bool is_fixed = std::ranges::all_of(sizes, &Dim::is_number);
  const auto found = is_fixed ? by_size_.end() : by_size_.find(ToString(sizes));
  if (found != by_size_.end()) return found->second;
  const AxisId whole = Add(size);
  if (!is_fixed) by_size_[ToString(sizes)] = whole;
  if (!parts.empty()) concatenations_.push_back({whole, parts, Dims(sizes.begin(), sizes.end())});
  return whole;
}

AxisId AxisSets::Tie(AxisId a, AxisId b) {
  if (a == kNoAxis) return b;
  if (b == kNoAxis || Same(a, b)) return a;
  const AxisIds of_a = DynamicFactors(a);
  const AxisIds of_b = DynamicFactors(b);
  const bool both_flattened = Factors(a).size() > 1 && Factors(b).size() > 1;
  if (both_flattened && of_a.size() == of_b.size()) {
    for (size_t i = 0; i < of_a.size(); ++i) Unite(of_a[i], of_b[i]);
  }
  return Unite(a, b);
}

bool AxisSets::Same(AxisId a, AxisId b) const {
  return a != kNoAxis && b != kNoAxis && Root(a) == Root(b);
}

void AxisSets::Mix(AxisId axis, Mixing mixing) {
  // If several factors are dynamic, there is no telling which of them the operator is meant for.
  if (mixing > Mixing::kUnknown && mixing < Mixing::kCombined && DynamicFactors(axis).size() > 1)
    mixing = Mixing::kUnknown;
  for (const AxisId factor : Factors(axis)) {
    Mixing& known = sets_[Root(factor)].mixing;
    known = std::max(known, mixing);
  }
}

void AxisSets::MixAll(const AxisIds& axes, Mixing mixing) {
  for (const AxisId axis : axes) Mix(axis, mixing);
}

void AxisSets::MarkBatch(AxisId axis) {
  const AxisIds dynamic = DynamicFactors(axis);
  if (dynamic.size() == 1) sets_[Root(dynamic[0])].is_batch = true;
}

void AxisSets::MarkSequence(AxisId axis) {
  const AxisIds dynamic = DynamicFactors(axis);
  if (dynamic.size() == 1) sets_[Root(dynamic[0])].is_sequence = true;
}

AxisIds AxisSets::Factors(AxisId axis) const {
  if (axis == kNoAxis) return {};
  const AxisIds& factors = sets_[Root(axis)].factors;
  return factors.empty() ? AxisIds{axis} : factors;
}

AxisIds AxisSets::DynamicFactors(AxisId axis) const {
  AxisIds dynamic;
  for (const AxisId factor : Factors(axis)) {
    if (!size(factor).is_number()) dynamic.push_back(factor);
  }
  return dynamic;
}

AxisId AxisSets::Root(AxisId axis) const {
  while (sets_[axis].parent != axis) axis = sets_[axis].parent;
  return axis;
}

// The smaller set goes under the larger, which keeps the way to a root short.
AxisId AxisSets::Unite(AxisId a, AxisId b) {
  a = Root(a);
  b = Root(b);
  if (a == b) return a;
  if (sets_[a].members < sets_[b].members) std::swap(a, b);
  Set& kept = sets_[a];
  Set& merged = sets_[b];
  merged.parent = a;
  kept.members += merged.members;
  // A fixed size is preferred to a symbolic one, and otherwise the older axis's size is.
  const bool same_kind = kept.size.is_number() == merged.size.is_number();
  if (same_kind ? merged.oldest < kept.oldest : merged.size.is_number()) kept.size = merged.size;
  kept.oldest = std::min(kept.oldest, merged.oldest);
  if (kept.factors.empty()) kept.factors = merged.factors;
  kept.mixing = std::max(kept.mixing, merged.mixing);
  kept.is_batch |= merged.is_batch;
  kept.is_sequence |= merged.is_sequence;
  return a;
}

}  // namespace ragtime
