#include "engine/lowering/attention/heads.h"

namespace ragtime {

ValueId SplitHeads(Expansion& e, ValueId x, const char* attribute) {
  const int64_t heads = e.reader().Int(attribute, 0);
  const int rank = e.RankOf(x);
  if (rank == 4) return x;
  if (rank != 3 || heads < 1)
    e.Fail(Invalid("it needs inputs of four axes, or of three and a positive {}", attribute));
  const Dim size = rank == 3 && heads > 0 ? e.info(x).shape[2] / heads : Dim::Unknown();
  return e.Transpose(e.Reshape(x, {0, 0, heads, size.is_number() ? size.number() : -1}),
                     {0, 2, 1, 3});
}

ValueId JoinHeads(Expansion& e, ValueId x) {
  return e.Reshape(e.Transpose(x, {0, 2, 1, 3}), {0, 0, -1});
}

ValueId Scores(Expansion& e, ValueId q, ValueId k, std::optional<float> scale) {
  const ValueId factor =
      scale ? e.Like(*scale, q)
            : e("Reciprocal", {e("Sqrt", {e.Cast(e.Size(q, 3), e.info(q).dtype)})});
  return e("Mul", {e("MatMul", {q, e.Transpose(k, {0, 1, 3, 2})}), factor});
}

ValueId SoftCap(Expansion& e, ValueId scores, float cap) {
  return e("Mul", {e("Tanh", {e("Div", {scores, e.Like(cap, scores)})}), e.Like(cap, scores)});
}

ValueId ScoresShape(Expansion& e, ValueId q, ValueId k) {
  return e.Concat({e.Size(q, 0), e.Size(q, 1), e.Size(q, 2), e.Size(k, 2)});
}

ValueId AdditiveMask(Expansion& e, ValueId allowed, double penalty, ValueId like) {
  return e("Where", {allowed, e.Like(0, like), e.Like(penalty, like)});
}

ValueId FitMask(Expansion& e, ValueId mask, ValueId q, ValueId k, bool may_be_short) {
  return e("ragtime.FitMask", {mask, ScoresShape(e, q, k)},
           {{"may_be_short", int64_t{may_be_short}}});
}

ValueId QueryPositions(Expansion& e, ValueId q, ValueId past) {
  return e.Plus(e.Iota(e.Size(q, 2), 1), past == kNoValue ? kNoValue : e.Size(past, 2));
}

ValueId RepeatHeads(Expansion& e, ValueId x, ValueId q) {
  if (e.info(x).rank() == 4 && e.info(q).rank() == 4 && e.info(x).shape[1] == e.info(q).shape[1])
    return x;
  const ValueId groups = e("Div", {e.Iota(e.Size(q, 1)), e("Div", {e.Size(q, 1), e.Size(x, 1)})});
  return e("Gather", {x, groups}, {{"axis", int64_t{1}}});
}

ValueId AppendToPast(Expansion& e, ValueId past, ValueId x) {
  return past == kNoValue ? x : e.Concat({past, x}, 2);
}

ValueId Part(Expansion& e, ValueId all, const Shape& widths, int part) {
  const int64_t begin = (part > 0 ? widths[0] : 0) + (part > 1 ? widths[1] : 0);
  return all == kNoValue ? all : e.Slice(all, -1, begin, begin + widths[part]);
}

int64_t WidthOf(Expansion& e, ValueId x) {
  const ValueInfo info = e.info(x);
  if (info.rank() > 0 && info.shape.back().is_number()) return info.shape.back().number();
  e.Fail(Unsupported("the widths of its inputs must be known at load"));
  return 0;
}

}  // namespace ragtime
