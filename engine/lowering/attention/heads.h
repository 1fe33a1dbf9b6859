// The parts from which the attention operators are expanded. Once it is split into heads, a value
// has the shape [batch, heads, length, head size].

#ifndef RAGTIME_ENGINE_LOWERING_ATTENTION_HEADS_H_
#define RAGTIME_ENGINE_LOWERING_ATTENTION_HEADS_H_

#include <limits>
#include <optional>

#include "engine/lowering/expansion.h"

namespace ragtime {

inline constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// Splits [batch, length, heads * head size] into heads. A value of rank 4 is already split.
ValueId SplitHeads(Expansion& e, ValueId x, const char* attribute);

ValueId JoinHeads(Expansion& e, ValueId x);

// Returns scale * q * transpose(k). The default scale is 1 / sqrt(head size).
ValueId Scores(Expansion& e, ValueId q, ValueId k, std::optional<float> scale);

ValueId SoftCap(Expansion& e, ValueId scores, float cap);

ValueId ScoresShape(Expansion& e, ValueId q, ValueId k);

// Turns a bool mask into an additive one: 0 where a key is allowed, and `penalty` elsewhere.
ValueId AdditiveMask(Expansion& e, ValueId allowed, double penalty, ValueId like);

// Refuses a mask that does not fit the scores.
ValueId FitMask(Expansion& e, ValueId mask, ValueId q, ValueId k, bool may_be_short = false);

// Returns the position of each query among the keys, as a column. The `past` keys, if there are
// any, come first.
ValueId QueryPositions(Expansion& e, ValueId q, ValueId past);

// Repeats the heads of k or v so that there is one for each head of q, for grouped-query attention.
ValueId RepeatHeads(Expansion& e, ValueId x, ValueId q);

ValueId AppendToPast(Expansion& e, ValueId past, ValueId x);

// Slices the part for q, k or v out of `all`, in which the three lie side by side. `all` may be an
// omitted input.
ValueId Part(Expansion& e, ValueId all, const Shape& widths, int part);

int64_t WidthOf(Expansion& e, ValueId x);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_LOWERING_ATTENTION_HEADS_H_
