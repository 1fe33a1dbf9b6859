// Expands the attention operators into the pattern that FuseAttention looks for.

#include <limits>
#include <optional>

#include "engine/lowering/attention/heads.h"

namespace ragtime {
namespace {

enum AttentionInput { kQ, kK, kV, kMask, kPastK, kPastV, kLengths };

// Returns the mask input of ONNX's Attention, as a bias for all keys.
ValueId GivenMask(Expansion& e, ValueId q, ValueId k) {
  if (!e.has_input(kMask)) return kNoValue;
  ValueId mask = e.input(kMask);
  if (e.info(mask).dtype == DType::kBool) mask = AdditiveMask(e, mask, kMinusInfinity, q);
  const bool may_be_short = e.node().opset >= 24;
  mask = FitMask(e, mask, q, k, may_be_short);
  if (!may_be_short) return mask;
  const ValueId lacking = e("Sub", {e.Size(k, 2), e.Size(mask, -1)});
  return e("Pad",
           {mask, e.Concat({e.List({0}), lacking}), e.Like(kMinusInfinity, q), e.List({-1})});
}

// Returns how many keys a query sees on one side of its own position, or nullopt if it sees all.
std::optional<int64_t> WindowSize(Expansion& e, const char* attribute) {
  const int64_t size = e.reader().Int(attribute, -1);
  if (size < -1) e.Fail(Invalid("{} is {}, but must be -1 or more", attribute, size));
  return size >= 0 ? std::optional(size) : std::nullopt;
}

struct Bias {
  ValueId value;
  bool may_hide_all_keys;
};

// Returns everything that ONNX's Attention adds to its scores.
Bias AttentionBias(Expansion& e, ValueId q, ValueId k) {
  ValueId bias = GivenMask(e, q, k);
  const auto allow_only = [&](ValueId allowed) {
    bias = e.Plus(AdditiveMask(e, allowed, kMinusInfinity, q), bias);
  };
  const ValueId keys = e.Iota(e.Size(k, 2));
  ValueId positions = QueryPositions(e, q, e.input(kPastK));
  if (e.has_input(kLengths)) {
    // The queries are then the last of each sequence's real keys.
    const ValueId lengths = e.Reshape(e.Cast(e.input(kLengths), DType::kInt64), {-1, 1, 1, 1});
    positions = e("Add", {positions, e("Sub", {lengths, e.Size(q, 2)})});
    const ValueId padding = AdditiveMask(e, e("Less", {keys, lengths}), kMinusInfinity, q);
    bias = e.Plus(FitMask(e, padding, q, k), bias);
  }
  if (e.reader().Flag("is_causal")) allow_only(e("LessOrEqual", {keys, positions}));
  const std::optional<int64_t> left = WindowSize(e, "left_window_size");
  if (left) allow_only(e("LessOrEqual", {e("Sub", {positions, keys}), e.Int(*left)}));
  const std::optional<int64_t> right = WindowSize(e, "right_window_size");
  if (right) allow_only(e("LessOrEqual", {e("Sub", {keys, positions}), e.Int(*right)}));
  return {bias, e.has_input(kMask) || e.has_input(kLengths) || left.has_value()};
}

// A query whose keys are all masked gets weights of zero, where Softmax gives NaN.
ValueId Weights(Expansion& e, ValueId scores, const Bias& bias) {
  const ValueId weights = e("Softmax", {scores});
  if (!bias.may_hide_all_keys) return weights;
  const ValueId highest = e("ReduceMax", {bias.value, e.List({-1})});
  const ValueId all_masked = e("Equal", {highest, e.Like(kMinusInfinity, highest)});
  return e("Where", {all_masked, e.Like(0, weights), weights});
}

void Attention(Expansion& e) {
  NodeReader& node = e.reader();
  node.Ignore("softmax_precision");  // The softmax is always in FP32 or wider.
  if (e.has_input(kLengths) && e.has_input(kPastK)) {
    e.Fail(Invalid("it cannot have both nonpad_kv_seqlen and past_key"));
    return;
  }
  const ValueId q = SplitHeads(e, e.input(kQ), "q_num_heads");
  const ValueId k = AppendToPast(e, e.input(kPastK), SplitHeads(e, e.input(kK), "kv_num_heads"));
  const ValueId v = AppendToPast(e, e.input(kPastV), SplitHeads(e, e.input(kV), "kv_num_heads"));
  const Bias bias = AttentionBias(e, q, k);

  std::vector<ValueId> stages = {Scores(e, q, RepeatHeads(e, k, q), node.Find<float>("scale"))};
  const float cap = node.Float("softcap", 0);
  stages.push_back(cap > 0 ? SoftCap(e, stages[0], cap) : stages[0]);
  stages.push_back(e.Plus(stages[1], bias.value));
  stages.push_back(Weights(e, stages[2], bias));
  const ValueId y = e("MatMul", {stages[3], RepeatHeads(e, v, q)});
  const int64_t shown = node.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) {
    e.Fail(Invalid("qk_matmul_output_mode is {}, but must be from 0 to 3", shown));
    return;
  }

  e.Output(e.RankOf(e.input(kQ)) == 3 ? JoinHeads(e, y) : y);
  e.Output(k, 1);
  e.Output(v, 2);
  e.Output(stages[shown], 3);
}

// Returns the mask of com.microsoft's operators, as a bias. `keys` has the range of each sequence's
// keys, or a flag for each key, or one for each query and key.
ValueId KeyMask(Expansion& e, ValueId keys, ValueId q, ValueId k) {
  const double penalty = e.reader().Float("mask_filter_value", -10000);
  if (keys == kNoValue) return kNoValue;
  const int rank = e.RankOf(keys);
  if (rank < 1 || rank > 3) e.Fail(Unsupported("its mask has {} axes, but must have 1 to 3", rank));
  if (rank == 1)
    return AdditiveMask(e, e("ragtime.KeysInRange", {keys, ScoresShape(e, q, k)}), penalty, q);
  const ValueId allowed =
      e.Unsqueeze(e("Greater", {keys, e.Like(0, keys)}), rank == 2 ? Shape{1, 2} : Shape{1});
  return FitMask(e, AdditiveMask(e, allowed, penalty, q), q, k);
}

// Applies the attribute `unidirectional` to a mask. ONNX Runtime's CPU kernel is the only
// definition: a key that lies ahead of a query gets the lowest float in place of its mask, and the
// last query sees every key, even where there are more new keys than queries.
ValueId HideKeysAhead(Expansion& e, ValueId mask, ValueId q, ValueId k, ValueId past) {
  const ValueId not_ahead = e("LessOrEqual", {e.Iota(e.Size(k, 2)), QueryPositions(e, q, past)});
  const ValueId queries = e.Size(q, 2);
  const ValueId is_last = e("Equal", {e.Iota(queries, 1), e("Sub", {queries, e.Int(1)})});
  return e("Where", {e("Or", {not_ahead, is_last}), mask != kNoValue ? mask : e.Like(0, q),
                     e.Like(std::numeric_limits<float>::lowest(), q)});
}

// Computes the attention itself, for the operators of com.microsoft.
ValueId Attend(Expansion& e, ValueId q, ValueId k, ValueId v, ValueId keys, ValueId bias,
               ValueId past) {
  ValueId mask = KeyMask(e, keys, q, k);
  if (e.reader().Flag("unidirectional")) mask = HideKeysAhead(e, mask, q, k, past);
  if (bias != kNoValue) mask = e.Plus(FitMask(e, bias, q, k), mask);
  const float scale = e.reader().Float("scale", 0);  // Here, 0 asks for the default.
  const ValueId scores = Scores(e, q, k, scale != 0 ? std::optional(scale) : std::nullopt);
  return JoinHeads(e, e("MatMul", {e("Softmax", {e.Plus(scores, mask)}), v}));
}

// Computes the operators whose weights project q, k and v side by side. `project` gets a function
// that takes the part for one of them. The past has the keys and the values along its first axis.
void AttendToProjections(Expansion& e, ValueId keys, ValueId bias, ValueId past,
                         const auto& project) {
  if (e.reader().Flag("do_rotary") || e.reader().Flag("past_present_share_buffer"))
    return e.Fail(Unsupported("do_rotary and past_present_share_buffer are not supported"));
  const Shape widths =
      e.reader().Find<Shape>("qkv_hidden_sizes").value_or(Shape(3, WidthOf(e, e.input(1)) / 3));
  if (widths.size() != 3 || !CheckShape({widths[0]}).ok() || !CheckShape({widths[1]}).ok() ||
      !CheckShape({widths[2]}).ok()) {
    return e.Fail(Invalid("qkv_hidden_sizes must be three sizes"));
  }
  const auto heads = [&](int part) {
    return SplitHeads(e, project([&](ValueId all) { return Part(e, all, widths, part); }),
                      "num_heads");
  };
  const auto past_of = [&](int part) {
    return past != kNoValue ? e("Gather", {past, e.Int(part)}) : kNoValue;
  };
  const ValueId q = heads(0), past_keys = past_of(0), k = AppendToPast(e, past_keys, heads(1)),
                v = AppendToPast(e, past_of(1), heads(2));
  e.Output(Attend(e, q, k, v, keys, bias, past_keys));
  if (e.node().outputs.size() > 1)
    e.Output(e.Concat({e.Unsqueeze(k, {0}), e.Unsqueeze(v, {0})}), 1);
}

void ProjectedAttention(Expansion& e) {
  enum Input { kX, kWeights, kBias, kKeys, kPast, kScoreBias };
  AttendToProjections(e, e.input(kKeys), e.input(kScoreBias), e.input(kPast),
                      [&](const auto& part) {
                        const ValueId product = e("MatMul", {e.input(kX), part(e.input(kWeights))});
                        return e.Plus(product, part(e.input(kBias)));
                      });
}

void QAttention(Expansion& e) {
  enum Input { kX, kWeights, kBias, kXScale, kScale, kKeys, kXZeroPoint, kZeroPoint, kPast };
  AttendToProjections(e, e.input(kKeys), kNoValue, e.input(kPast), [&](const auto& part) {
    const auto by_column = [&](Input i) {
      return NumElements(e.info(e.input(i)).shape) == 1 ? e.input(i) : part(e.input(i));
    };
    return e("com.microsoft.MatMulIntegerToFloat",
             {e.input(kX), part(e.input(kWeights)), e.input(kXScale), by_column(kScale),
              e.input(kXZeroPoint), by_column(kZeroPoint), part(e.input(kBias))});
  });
}

// The captures of the two subgraphs follow q, k and v, in the order of the attributes' names.
void FlexAttention(Expansion& e) {
  using Subgraph = std::shared_ptr<const Graph>;
  e.reader().Ignore("softmax_precision");  // The softmax is always in FP32 or wider.
  const Subgraph on_weights = e.reader().Find<Subgraph>("prob_mod").value_or(nullptr);
  const Subgraph on_scores = e.reader().Find<Subgraph>("score_mod").value_or(nullptr);
  const auto modified = [&](ValueId x, const Subgraph& modifier, int64_t first_capture) {
    if (modifier == nullptr) return x;
    std::vector<ValueId> inputs = {x};
    for (int64_t i = 0; i < modifier->captures; ++i) inputs.push_back(e.input(first_capture + i));
    return e.Inline(*modifier, inputs)[0];
  };
  const ValueId q = e.input(kQ);
  for (const int i : {kQ, kK, kV}) {
    if (e.RankOf(e.input(i)) != 4) return e.Fail(Invalid("its inputs must have 4 axes"));
  }
  ValueId scores = Scores(e, q, RepeatHeads(e, e.input(kK), q), e.reader().Find<float>("scale"));
  scores = modified(scores, on_scores, 3 + (on_weights != nullptr ? on_weights->captures : 0));
  const ValueId weights = modified(e("Softmax", {scores}), on_weights, 3);
  e.Output(e("MatMul", {weights, RepeatHeads(e, e.input(kV), q)}));
}

void MultiHeadAttention(Expansion& e) {
  enum Input { kBias = 3, kKeys, kScoreBias, kPastKeys, kPastValues };
  const auto heads = [&](int part) {
    ValueId x = e.input(part);
    if (e.has_input(kBias) && e.RankOf(x) == 3) {
      const int64_t width = WidthOf(e, e.input(0));
      x = e("Add", {x, Part(e, e.input(kBias), {width, width, kMaxElements}, part)});
    }
    return SplitHeads(e, x, "num_heads");
  };
  const ValueId q = heads(0), k = AppendToPast(e, e.input(kPastKeys), heads(1)),
                v = AppendToPast(e, e.input(kPastValues), heads(2));
  e.Output(Attend(e, q, k, v, e.input(kKeys), e.input(kScoreBias), e.input(kPastKeys)));
  e.Output(k, 1);
  e.Output(v, 2);
}

constexpr Lowering kAttentionTable[] = {
    {"Attention", Attention, 3, 7, 4},
    {"ai.onnx.preview.FlexAttention", FlexAttention, 3, ValueInfo::kMaxList},
    {"com.microsoft.Attention", ProjectedAttention, 2, 6, 2},
    {"com.microsoft.MultiHeadAttention", MultiHeadAttention, 3, 8, 3},
    {"com.microsoft.QAttention", QAttention, 5, 9, 2},
};

}  // namespace

constexpr Lowerings kAttentionLowerings = kAttentionTable;

}  // namespace ragtime
