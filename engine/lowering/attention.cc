// The operators for attention, in the form that FuseAttention looks for. Heads are [N, heads, T,
// D].

#include <limits>

#include "engine/lowering/expansion.h"

namespace ragtime {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

// From [N, T, heads * D], unless it has its heads already.
ValueId SplitHeads(Expansion& e, ValueId x, const char* attribute) {
  const int64_t heads = e.reader().Int(attribute, 0);
  const int rank = e.RankOf(x);
  if (rank == 4) return x;
  if (rank != 3 || heads < 1)
    e.Fail(Invalid("it needs inputs of four axes, or of three and a positive {}", attribute));
  const Dim size = rank == 3 && heads > 0 ? e.fact(x).shape[2] / heads : Dim::Unknown();
  return e.Transpose(e.Reshape(x, {0, 0, heads, size.is_number() ? size.number() : -1}),
                     {0, 2, 1, 3});
}

ValueId JoinHeads(Expansion& e, ValueId x) {
  return e.Reshape(e.Transpose(x, {0, 2, 1, 3}), {0, 0, -1});
}

ValueId Scores(Expansion& e, ValueId q, ValueId k) {
  const float given = e.reader().Float("scale", 0);
  const ValueId scale = given != 0
                            ? e.Like(given, q)
                            : e("Reciprocal", {e("Sqrt", {e.Cast(e.Size(q, 3), e.fact(q).dtype)})});
  return e("Mul", {e("MatMul", {q, e.Transpose(k, {0, 1, 3, 2})}), scale});
}

// What to add to the scores.
ValueId Mask(Expansion& e, ValueId allowed, double penalty, ValueId like) {
  return e("Where", {allowed, e.Like(0, like), e.Like(penalty, like)});
}

ValueId WithinLengths(Expansion& e, ValueId lengths, ValueId k) {
  return e("Less",
           {e.Iota(e.Size(k, 2)), e.Reshape(e.Cast(lengths, DType::kInt64), {-1, 1, 1, 1})});
}

// `past` keys, if it has any, come before the first query.
ValueId NotAhead(Expansion& e, ValueId q, ValueId k, ValueId past) {
  return e("LessOrEqual",
           {e.Iota(e.Size(k, 2)),
            e.Plus(e.Iota(e.Size(q, 2), 1), past == kNoValue ? kNoValue : e.Size(past, 2))});
}

// Gives each head of q the head of its group.
ValueId ForEachHead(Expansion& e, ValueId x, ValueId q) {
  if (e.fact(x).rank() == 4 && e.fact(q).rank() == 4 && e.fact(x).shape[1] == e.fact(q).shape[1])
    return x;
  const ValueId groups = e("Div", {e.Iota(e.Size(q, 1)), e("Div", {e.Size(q, 1), e.Size(x, 1)})});
  return e("Gather", {x, groups}, {{"axis", int64_t{1}}});
}

ValueId After(Expansion& e, ValueId past, ValueId x) {
  return past == kNoValue ? x : e.Concat({past, x}, 2);
}

void Attention(Expansion& e) {
  enum Input { kQ, kK, kV, kMask, kPastK, kPastV, kLengths };
  NodeReader& node = e.reader();
  node.Ignore("softmax_precision");  // Nothing is narrower than FP32 here.
  const ValueId q = SplitHeads(e, e.input(kQ), "q_num_heads");
  const ValueId k = After(e, e.input(kPastK), SplitHeads(e, e.input(kK), "kv_num_heads"));
  const ValueId v = After(e, e.input(kPastV), SplitHeads(e, e.input(kV), "kv_num_heads"));

  ValueId mask = e.input(kMask);
  if (e.fact(mask).dtype == DType::kBool) mask = Mask(e, mask, kNever, q);
  if (e.has_input(kMask) && e.node().opset >= 24) {  // It may stop short of the keys.
    const ValueId lacking = e("Sub", {e.Size(k, 2), e.Size(mask, -1)});
    mask = e("Pad", {mask, e.Concat({e.List({0}), lacking}), e.Like(kNever, q), e.List({-1})});
  }
  if (node.Flag("is_causal"))
    mask = e.Plus(Mask(e, NotAhead(e, q, k, e.input(kPastK)), kNever, q), mask);
  if (e.has_input(kLengths))
    mask = e.Plus(Mask(e, WithinLengths(e, e.input(kLengths), k), kNever, q), mask);

  std::vector<ValueId> stages = {Scores(e, q, ForEachHead(e, k, q))};
  const float cap = node.Float("softcap", 0);
  stages.push_back(
      cap > 0 ? e("Mul", {e("Tanh", {e("Div", {stages[0], e.Like(cap, q)})}), e.Like(cap, q)})
              : stages[0]);
  stages.push_back(e.Plus(stages[1], mask));
  stages.push_back(e("Softmax", {stages[2]}));
  const ValueId y = e("MatMul", {stages[3], ForEachHead(e, v, q)});
  const int64_t shown = node.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3)
    return e.Fail(Invalid("qk_matmul_output_mode is {}, but must be from 0 to 3", shown));

  e.Output(e.RankOf(e.input(kQ)) == 3 ? JoinHeads(e, y) : y);
  e.Output(k, 1);
  e.Output(v, 2);
  e.Output(stages[shown], 3);
}

// What the two operators of com.microsoft share. `keys` has a length for each sequence, or a flag
// for each key, or one for each query and key.
ValueId Attend(Expansion& e, ValueId q, ValueId k, ValueId v, ValueId keys, ValueId bias,
               ValueId past) {
  const double penalty = e.reader().Float("mask_filter_value", -10000);
  if (keys != kNoValue) {
    const int rank = e.RankOf(keys);
    const ValueId allowed = rank == 1 ? WithinLengths(e, keys, k)
                                      : e.Unsqueeze(e("Greater", {keys, e.Like(0, keys)}),
                                                    rank == 2 ? Shape{1, 2} : Shape{1});
    bias = e.Plus(Mask(e, allowed, penalty, q), bias);
  }
  if (e.reader().Flag("unidirectional"))
    bias = e.Plus(Mask(e, NotAhead(e, q, k, past), kNever, q), bias);
  return JoinHeads(e, e("MatMul", {e("Softmax", {e.Plus(Scores(e, q, k), bias)}), v}));
}

// The widths of q, k and v lie side by side in `all`, which may be left out.
ValueId Part(Expansion& e, ValueId all, const Shape& widths, int part) {
  const int64_t begin = (part > 0 ? widths[0] : 0) + (part > 1 ? widths[1] : 0);
  return all == kNoValue ? all : e.Slice(all, -1, begin, begin + widths[part]);
}

int64_t WidthOf(Expansion& e, ValueId x) {
  const Fact fact = e.fact(x);
  if (fact.rank() > 0 && fact.shape.back().is_number()) return fact.shape.back().number();
  e.Fail(Unsupported("the widths of its inputs must be known at load"));
  return 0;
}

void ProjectedAttention(Expansion& e) {
  enum Input { kX, kWeights, kBias, kKeys, kPast, kScoreBias };
  if (e.has_input(kPast) || e.reader().Flag("do_rotary") ||
      e.reader().Flag("past_present_share_buffer")) {
    return e.Fail(Unsupported("past and do_rotary are not supported"));
  }
  const Shape widths = e.reader()
                           .Find<Shape>("qkv_hidden_sizes")
                           .value_or(Shape(3, WidthOf(e, e.input(kWeights)) / 3));
  if (widths.size() != 3 || !CheckShape({widths[0]}).ok() || !CheckShape({widths[1]}).ok() ||
      !CheckShape({widths[2]}).ok()) {
    return e.Fail(Invalid("qkv_hidden_sizes must be three sizes"));
  }
  const auto heads = [&](int part) {
    const ValueId product = e("MatMul", {e.input(kX), Part(e, e.input(kWeights), widths, part)});
    return SplitHeads(e, e.Plus(product, Part(e, e.input(kBias), widths, part)), "num_heads");
  };
  const ValueId q = heads(0), k = heads(1), v = heads(2);
  e.Output(Attend(e, q, k, v, e.input(kKeys), e.input(kScoreBias), kNoValue));
}

void MultiHeadAttention(Expansion& e) {
  enum Input { kBias = 3, kKeys, kScoreBias, kPastK, kPastV };
  const auto heads = [&](int part) {
    ValueId x = e.input(part);
    if (e.has_input(kBias) && e.RankOf(x) == 3) {
      const int64_t width = WidthOf(e, e.input(0));
      x = e("Add", {x, Part(e, e.input(kBias), {width, width, kMaxElements}, part)});
    }
    return SplitHeads(e, x, "num_heads");
  };
  const ValueId q = heads(0), k = After(e, e.input(kPastK), heads(1)),
                v = After(e, e.input(kPastV), heads(2));
  e.Output(Attend(e, q, k, v, e.input(kKeys), e.input(kScoreBias), e.input(kPastK)));
  e.Output(k, 1);
  e.Output(v, 2);
}

void RotaryEmbedding(Expansion& e) {
  const ValueId x = SplitHeads(e, e.input(0), "num_heads");
  const int64_t given = e.reader().Int("rotary_embedding_dim", 0);
  const int64_t turned = given > 0 ? given : WidthOf(e, x);
  const auto table = [&](int i) {
    return e.Unsqueeze(e.has_input(3) ? e("Gather", {e.input(i), e.input(3)}) : e.input(i), {1});
  };
  const ValueId cos = table(1), sin = table(2);
  const bool interleaved = e.reader().Flag("interleaved");
  const ValueId a = interleaved ? e.Slice(x, 3, 0, turned, 2) : e.Slice(x, 3, 0, turned / 2);
  const ValueId b = interleaved ? e.Slice(x, 3, 1, turned, 2) : e.Slice(x, 3, turned / 2, turned);
  const ValueId real = e("Sub", {e("Mul", {cos, a}), e("Mul", {sin, b})});
  const ValueId imaginary = e("Add", {e("Mul", {sin, a}), e("Mul", {cos, b})});
  ValueId y = interleaved
                  ? e.Reshape(e.Concat({e.Unsqueeze(real, {4}), e.Unsqueeze(imaginary, {4})}, 4),
                              {0, 0, 0, turned})
                  : e.Concat({real, imaginary}, 3);
  if (given > 0) y = e.Concat({y, e.Slice(x, 3, turned)}, 3);
  e.Output(e.RankOf(e.input(0)) == 3 ? JoinHeads(e, y) : y);
}

constexpr Lowering kTable[] = {
    {"Attention", Attention, 3, 7, 4},
    {"RotaryEmbedding", RotaryEmbedding, 3, 4},
    {"com.microsoft.Attention", ProjectedAttention, 2, 6},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention, 3, 8, 3},
};

}  // namespace

constexpr Lowerings kAttentionLowerings = kTable;

}  // namespace ragtime
