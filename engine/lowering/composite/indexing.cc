// Expands the operators that select elements by their positions, and those that only pass a tensor
// on.

#include <numeric>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

// Returns how far to the right of the diagonal each element of the last two axes is.
ValueId Diagonals(Expansion& e, ValueId x) {
  return e("Sub", {e.Iota(e.Size(x, -1)), e.Iota(e.Size(x, -2), 1)});
}

void Trilu(Expansion& e) {
  const ValueId x = e.input(0);
  const ValueId keeps = e(e.reader().Flag("upper", true) ? "GreaterOrEqual" : "LessOrEqual",
                          {Diagonals(e, x), e.has_input(1) ? e.Reshape(e.input(1), {}) : e.Int(0)});
  e.Output(e("Where", {keeps, x, e.Like(0, x)}));
}

void EyeLike(Expansion& e) {
  if (e.RankOf(e.input(0)) != 2) {
    e.Fail(Invalid("its input must be a matrix"));
    return;
  }
  const ValueId ones = e("Equal", {Diagonals(e, e.input(0)), e.Int(e.reader().Int("k", 0))});
  e.Output(e("Cast", {ones},
             {{"to", e.reader().Int("dtype", static_cast<int64_t>(e.info(e.input(0)).dtype))}}));
}

void OneHot(Expansion& e) {
  const ValueId depth = e.Reshape(e.Cast(e.input(1), DType::kInt64), {});
  const int64_t axis = e.reader().Int("axis", -1);
  const ValueId given = e.Unsqueeze(e.Cast(e.input(0), DType::kInt64), {axis});
  // Before opset 11, a negative index does not count from the end, and so marks nothing.
  const ValueId indices =
      e.node().opset < 11
          ? given
          : e("Where", {e("Less", {given, e.Int(0)}), e("Add", {given, depth}), given});
  const ValueId hot =
      e("Equal",
        {indices, e.Iota(depth, axis == -1 ? 0 : e.RankOf(given) - 1 - e.AxisOf(given, axis))});
  e.Output(
      e("Where", {hot, e("Gather", {e.input(2), e.Int(1)}), e("Gather", {e.input(2), e.Int(0)})}));
}

void Compress(Expansion& e) {
  const std::optional<int64_t> axis = e.reader().Find<int64_t>("axis");
  const ValueId chosen = e("Squeeze", {e("NonZero", {e.input(1)}), e.List({0})});
  e.Output(e("Gather", {axis ? e.input(0) : e.Reshape(e.input(0), {-1}), chosen},
             {{"axis", axis.value_or(0)}}));
}

void ReverseSequence(Expansion& e) {
  const ValueId x = e.input(0);
  const int64_t time = e.reader().Int("time_axis", 0), batch = e.reader().Int("batch_axis", 1);
  const int rank = e.RankOf(x);
  if (rank < 2 || time < 0 || batch < 0 || time > 1 || batch != 1 - time) {
    e.Fail(Invalid("its time and batch axes must be 0 and 1"));
    return;
  }
  Shape spread(rank - batch, 1);
  spread[0] = -1;
  const ValueId steps = e.Iota(e.Size(x, time), static_cast<int>(rank - 1 - time));
  const ValueId mirrored = e("Sub", {e("Sub", {e.Reshape(e.input(1), spread), e.Int(1)}), steps});
  const ValueId sources = e("Where", {e("Less", {mirrored, e.Int(0)}), steps, mirrored});
  e.Output(e("GatherElements", {x, e("Expand", {sources, e("Shape", {x})})}, {{"axis", time}}));
}

void Scatter(Expansion& e) { e.Output(e("ScatterElements", e.node().inputs, e.AttributesBut({}))); }

void TensorScatter(Expansion& e) {
  const ValueId cache = e.input(0), update = e.input(1);
  const int rank = e.RankOf(cache), axis = e.AxisOf(cache, e.reader().Int("axis", -2));
  if (axis == 0) {
    e.Fail(Invalid("its axis cannot be the batch axis"));
    return;
  }
  Shape spread(rank, 1);
  spread[0] = -1;
  ValueId positions = e.Plus(e.Iota(e.Size(update, axis), rank - 1 - axis),
                             e.has_input(2) ? e.Reshape(e.input(2), spread) : kNoValue);
  if (e.reader().Choice<bool>("mode", {"linear", "circular"}))
    positions = e("Mod", {positions, e.Size(cache, axis)});
  e.Output(e("ScatterElements", {cache, e("Expand", {positions, e("Shape", {update})}), update},
             {{"axis", int64_t{axis}}}));
}

void CastLike(Expansion& e) {
  Attributes attributes = e.AttributesBut({"to"});
  attributes["to"] = static_cast<int64_t>(e.info(e.input(1)).dtype);
  e.Output(e("Cast", {e.input(0)}, attributes));
}

constexpr Lowering kIndexingTable[] = {
    {"CastLike", CastLike, 2},
    {"Compress", Compress, 2},
    {"EyeLike", EyeLike, 1},
    {"OneHot", OneHot, 3},
    {"ReverseSequence", ReverseSequence, 2},
    {"Scatter", Scatter, 3},
    {"TensorScatter", TensorScatter, 2, 3},
    {"Trilu", Trilu, 1, 2},
};

}  // namespace

constexpr Lowerings kIndexingLowerings = kIndexingTable;

}  // namespace ragtime
