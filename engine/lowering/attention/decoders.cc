// Expands the operators that only decoders use: rotary embeddings and GroupQueryAttention.

#include <array>

#include "engine/lowering/attention/heads.h"

namespace ragtime {
namespace {

// The angles of a rotary embedding. Each has the shape [batch, 1, length, pairs].
struct Rotation {
  ValueId cos;
  ValueId sin;
  bool is_interleaved;
};

// Takes the rows of two tables, if there are `positions`, and otherwise the tables as they are.
Rotation RotationAt(Expansion& e, ValueId cos, ValueId sin, ValueId positions,
                    bool is_interleaved) {
  const auto rows = [&](ValueId table) {
    return e.Unsqueeze(positions != kNoValue ? e("Gather", {table, positions}) : table, {1});
  };
  return {rows(cos), rows(sin), is_interleaved};
}

// Rotates the first `rotated` features of each head.
ValueId Rotate(Expansion& e, ValueId x, const Rotation& rotation, int64_t rotated) {
  const auto [cos, sin, interleaved] = rotation;
  const ValueId a = interleaved ? e.Slice(x, 3, 0, rotated, 2) : e.Slice(x, 3, 0, rotated / 2);
  const ValueId b =
      interleaved ? e.Slice(x, 3, 1, rotated, 2) : e.Slice(x, 3, rotated / 2, rotated);
  const ValueId real = e("Sub", {e("Mul", {cos, a}), e("Mul", {sin, b})});
  const ValueId imaginary = e("Add", {e("Mul", {sin, a}), e("Mul", {cos, b})});
  const ValueId y =
      interleaved ? e.Reshape(e.Concat({e.Unsqueeze(real, {4}), e.Unsqueeze(imaginary, {4})}, 4),
                              {0, 0, 0, rotated})
                  : e.Concat({real, imaginary}, 3);
  const bool is_whole = e.info(x).rank() == 4 && e.info(x).shape[3] == rotated;
  return is_whole ? y : e.Concat({y, e.Slice(x, 3, rotated)}, 3);
}

void RotateInput(Expansion& e, ValueId x, const Rotation& rotation) {
  const int64_t given = e.reader().Int("rotary_embedding_dim", 0);
  const ValueId y = Rotate(e, x, rotation, given > 0 ? given : WidthOf(e, x));
  e.Output(e.RankOf(e.input(0)) == 3 ? JoinHeads(e, y) : y);
}

void RotaryEmbedding(Expansion& e) {
  const ValueId x = SplitHeads(e, e.input(0), "num_heads");
  RotateInput(e, x,
              RotationAt(e, e.input(1), e.input(2), e.input(3), e.reader().Flag("interleaved")));
}

// A single position is that of the first token. Without num_heads, the tables give a head's size.
void MicrosoftRotaryEmbedding(Expansion& e) {
  enum Input { kX, kPositions, kCos, kSin };
  if (e.reader().Flag("is_packed_batching") || e.reader().Float("scale", 1) != 1)
    e.Fail(Unsupported("is_packed_batching and scale are not supported"));
  const bool has_heads = e.reader().Int("num_heads", 0) > 0 || e.RankOf(e.input(kX)) == 4;
  const int64_t size = 2 * WidthOf(e, e.input(kCos));
  const ValueId x = has_heads ? SplitHeads(e, e.input(kX), "num_heads")
                              : e.Transpose(e.Reshape(e.input(kX), {0, 0, -1, size}), {0, 2, 1, 3});
  ValueId positions = e.input(kPositions);
  if (e.RankOf(positions) < 2)
    positions = e.Unsqueeze(e("Add", {e.Iota(e.Size(x, 2)), e.Reshape(positions, {})}), {0});
  RotateInput(
      e, x, RotationAt(e, e.input(kCos), e.input(kSin), positions, e.reader().Flag("interleaved")));
}

struct GroupQueryInput {
  enum { kQ, kK, kV, kPastK, kPastV, kLastKeys, kTotal, kCos, kSin, kPositions, kBias, kUnbuilt };
  static constexpr int kCount = 17;
};

// ONNX Runtime can also write into a cache that has room to spare, which a graph of immutable
// tensors cannot. So the past must hold exactly the earlier tokens. A first prompt may be padded at
// its end, since no real token sees that padding.
ValueId CheckedQueryPositions(Expansion& e, ValueId q, ValueId k) {
  const ValueId past = e.input(GroupQueryInput::kPastK), total = e.Size(k, 2);
  const ValueId lengths =
      e("Add", {e.Cast(e.input(GroupQueryInput::kLastKeys), DType::kInt64), e.Int(1)});
  const ValueId fits = e("Or", {e("Equal", {lengths, total}), e("Equal", {e.Size(q, 2), total})});
  const std::string failure =
      "seqlens_k must count exactly the past and the new tokens: padding after a past, and a past "
      "with room to spare, are not supported";
  return e("ragtime.Require", {QueryPositions(e, q, past), fits}, {{"failure", failure}});
}

void GroupQueryAttention(Expansion& e) {
  using Input = GroupQueryInput;
  NodeReader& node = e.reader();
  if (node.Int("smooth_softmax", 0) > 0 || node.Flag("qk_output") || !node.Flag("causal", true))
    e.Fail(Unsupported("smooth_softmax, qk_output and causal=0 are not supported"));
  for (int input = Input::kUnbuilt; input < Input::kCount; ++input) {
    if (e.has_input(input)) {
      e.Fail(
          Unsupported("the inputs after attention_bias are not supported: head_sink, the scales of "
                      "a quantised cache, the weights of norms, and query_seqlens"));
    }
  }
  if (node.Flag("sliding_window_cache"))
    e.Fail(Unsupported("sliding_window_cache is not supported"));
  if (!e.has_input(Input::kLastKeys)) e.Fail(Invalid("input seqlens_k is missing"));
  std::array<ValueId, 3> qkv = {e.input(Input::kQ), e.input(Input::kK), e.input(Input::kV)};
  if (!e.has_input(Input::kK)) {
    const auto heads = [&](const char* name) {
      return std::clamp<int64_t>(node.Int(name, 0), 1, kMaxElements);
    };
    const int64_t size = WidthOf(e, qkv[0]) / (heads("num_heads") + 2 * heads("kv_num_heads"));
    const Shape widths = {heads("num_heads") * size, heads("kv_num_heads") * size, kMaxElements};
    for (const int part : {0, 1, 2}) qkv[part] = Part(e, e.input(Input::kQ), widths, part);
  }
  ValueId q = SplitHeads(e, qkv[0], "num_heads"), k = SplitHeads(e, qkv[1], "kv_num_heads");
  const ValueId v = AppendToPast(e, e.input(Input::kPastV), SplitHeads(e, qkv[2], "kv_num_heads"));
  const ValueId first_q = q;
  const bool is_interleaved = node.Flag("rotary_interleaved");
  if (node.Flag("do_rotary")) {
    if (e.has_input(Input::kPositions)) e.Fail(Unsupported("position_ids is not supported"));
    const ValueId positions = e.Reshape(QueryPositions(e, q, e.input(Input::kPastK)), {1, -1});
    const Rotation rotation =
        RotationAt(e, e.input(Input::kCos), e.input(Input::kSin), positions, is_interleaved);
    for (ValueId* x : {&q, &k}) *x = Rotate(e, *x, rotation, 2 * WidthOf(e, e.input(Input::kCos)));
  }
  k = AppendToPast(e, e.input(Input::kPastK), k);

  const ValueId distances = e("Sub", {CheckedQueryPositions(e, first_q, k), e.Iota(e.Size(k, 2))});
  ValueId allowed = e("GreaterOrEqual", {distances, e.Int(0)});
  // The window counts the query's own token.
  if (const int64_t window = node.Int("local_window_size", -1); window >= 0)
    allowed = e("And", {allowed, e("Less", {distances, e.Int(window)})});
  const ValueId bias =
      e.has_input(Input::kBias) ? FitMask(e, e.input(Input::kBias), first_q, k) : kNoValue;
  const ValueId mask = e.Plus(AdditiveMask(e, allowed, kMinusInfinity, q), bias);

  const float scale = node.Float("scale", 0), cap = node.Float("softcap", 0);
  ValueId scores =
      Scores(e, q, RepeatHeads(e, k, first_q), scale != 0 ? std::optional(scale) : std::nullopt);
  if (cap > 0) scores = SoftCap(e, scores, cap);
  const ValueId weights = e("Softmax", {e("Add", {scores, mask})});
  e.Output(JoinHeads(e, e("MatMul", {weights, RepeatHeads(e, v, first_q)})));
  e.Output(k, 1);
  e.Output(v, 2);
}

constexpr Lowering kDecoderTable[] = {
    {"RotaryEmbedding", RotaryEmbedding, 3, 4},
    {"com.microsoft.GroupQueryAttention", GroupQueryAttention, 1, GroupQueryInput::kCount, 3},
    {"com.microsoft.RotaryEmbedding", MicrosoftRotaryEmbedding, 4},
};

}  // namespace

constexpr Lowerings kDecoderLowerings = kDecoderTable;

}  // namespace ragtime
