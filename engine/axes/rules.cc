#include "engine/axes/rules.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_split.h"
#include "engine/axes/operator_inputs.h"
#include "engine/axes/reshape.h"
#include "engine/framework/axes.h"
#include "engine/framework/fused.h"

namespace ragtime {
namespace {

// What a rule works on: a step whose inputs and outputs all have known ranks.
struct RuleContext {
  const TracedValue& input(size_t i) const {
    static const TracedValue kLeftOut;
    return i < in.size() ? in[i] : kLeftOut;
  }
  int rank() const { return in[0].info.rank(); }
  // Counts a negative axis of input 0 from the end.
  int Resolve(int64_t axis) const { return static_cast<int>(axis < 0 ? axis + rank() : axis); }
  int Axis(int64_t fallback) const { return Resolve(node.Get("axis", fallback)); }
  // Returns a list of integers that old opsets give as an attribute, and new ones as an input.
  Shape List(const char* attribute, size_t i) const {
    return node.Get(attribute, input(i).info.StaticElements().value_or(Shape()));
  }

  const Node& node;
  const Operator& op;
  const std::vector<TracedValue>& in;
  std::vector<TracedValue>& out;
  AxisFlow& flow;
  AxisSets& sets;
  bool is_understood = true;  // A rule clears this if it cannot tell what the step does.
};

// Ties `from` to the last axes of `to`, as broadcasting pairs them. `to` grows if it is shorter.
void BroadcastInto(AxisIds& to, absl::Span<const AxisId> from, AxisSets& sets) {
  if (to.size() < from.size()) to.insert(to.begin(), from.size() - to.size(), kNoAxis);
  const size_t offset = to.size() - from.size();
  for (size_t i = 0; i < from.size(); ++i) to[offset + i] = sets.Tie(to[offset + i], from[i]);
}

// Returns the axes of MatMul(a, b), and marks the axis that is summed over as mixed.
AxisIds Multiply(const AxisIds& a, const AxisIds& b, AxisSets& sets) {
  const bool a_is_matrix = a.size() > 1;
  const bool b_is_matrix = b.size() > 1;
  sets.Mix(sets.Tie(a.back(), b[b.size() - (b_is_matrix ? 2 : 1)]), Mixing::kCombined);
  AxisIds product;
  if (a_is_matrix) BroadcastInto(product, absl::MakeSpan(a).first(a.size() - 2), sets);
  if (b_is_matrix) BroadcastInto(product, absl::MakeSpan(b).first(b.size() - 2), sets);
  if (a_is_matrix) product.push_back(a[a.size() - 2]);
  if (b_is_matrix) product.push_back(b.back());
  return product;
}

// Records that the step combines the values along the `chosen` axes of input 0, as a sum does. Two
// cases are not evidence against a batch axis. One is an operator that combines all of several
// dynamic axes alike. The other is a sum or a sort of one list of integers, since batched models do
// that to their sequences' lengths.
void Combine(RuleContext& context, Ints chosen) {
  const TracedValue& x = context.in[0];
  size_t dynamic = 0;
  size_t dynamic_and_chosen = 0;
  for (int axis = 0; axis < context.rank(); ++axis) {
    const size_t factors = context.sets.DynamicFactors(x.axes[axis]).size();
    dynamic += factors;
    if (std::ranges::count(chosen, axis) > 0) dynamic_and_chosen += factors;
  }
  if (dynamic > 1 && dynamic_and_chosen == dynamic) return;
  const bool may_be_lengths = dynamic == 1 && !kFloats.Has(x.info.dtype) && context.rank() <= 2 &&
                              !context.node.IsOneOf("CumProd CumSum");
  for (const int64_t axis : chosen) {
    context.sets.Mix(x.axes[axis], may_be_lengths ? Mixing::kUnknown : Mixing::kCombined);
  }
}

Shape AxesBetween(int first, int past) {
  Shape axes(std::max(past - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Each output keeps those axes of input 0 whose sizes it keeps.
void KeepEqualAxes(RuleContext& context) {
  for (TracedValue& y : context.out) {
    for (int axis = 0; axis < context.rank() && y.info.rank() == context.rank(); ++axis) {
      if (y.info.shape[axis] == context.in[0].info.shape[axis])
        y.axes[axis] = context.in[0].axes[axis];
    }
  }
}

void Elementwise(RuleContext& context) {
  AxisIds& axes = context.out[0].axes;
  for (const TracedValue& x : context.in) BroadcastInto(axes, x.axes, context.sets);
  // A constant that varies along an axis, such as a table of positions, tells its indices apart.
  for (const TracedValue& x : context.in) {
    const size_t offset = axes.size() - x.axes.size();
    for (int i = 0; x.info.is_constant() && i < x.info.rank(); ++i) {
      if (x.info.shape[i] != 1) context.sets.Mix(axes[offset + i], Mixing::kMoved);
    }
  }
}

void Expand(RuleContext& context) {
  const Dims sizes = context.in[1].info.Elements().value_or(Dims());
  AxisIds& axes = context.out[0].axes;
  BroadcastInto(axes, context.in[0].axes, context.sets);
  for (size_t i = 0; i < sizes.size(); ++i) {
    AxisId& axis = axes[axes.size() - sizes.size() + i];
    if (!sizes[i].is_number()) {
      axis = context.sets.Tie(axis, context.sets.Find(sizes[i]));
    } else if (sizes[i] != 1 && !context.sets.DynamicFactors(axis).empty()) {
      // A dynamic axis that is expanded to a fixed size is expected to have size 1.
      axis = kNoAxis;
    }
  }
}

void Reshape(RuleContext& context) {
  if (context.in[0].info.is_constant()) return;
  context.out[0].axes = ReshapeAxes(context.in[0].axes, context.out[0].info.shape, context.sets);
}

void Transpose(RuleContext& context) {
  const Shape order = TransposeOrder(context.node.Get("perm", Shape()), context.rank());
  context.out[0].axes = Permuted(context.in[0].axes, order);
}

// Values move along the axes whose sizes change.
void Resize(RuleContext& context) {
  KeepEqualAxes(context);
  for (TracedValue& y : context.out) {
    for (int axis = 0; axis < context.rank(); ++axis) {
      if (y.axes[axis] == kNoAxis) context.sets.Mix(context.in[0].axes[axis], Mixing::kMoved);
    }
  }
}

// The shape rule cannot promise that x[:, -1:] has size 1, since x may be empty. But the result is
// broadcast like a size of 1, so it must not be tied to any axis. This finds such axes by running
// the shape rule on a long input.
void FindSingleStepSlices(RuleContext& context) {
  constexpr int64_t kLong = 1 << 16;
  ValueInfoList long_in;
  for (const TracedValue& value : context.in) long_in.push_back(value.info);
  std::ranges::replace_if(long_in[0].shape, std::not_fn(&Dim::is_number), Dim(kLong));
  ValueInfo long_out;
  if (!context.op.Infer(long_in, {&long_out, 1}).ok() || long_out.rank() != context.rank()) return;
  for (int axis = 0; axis < context.rank(); ++axis) {
    if (long_out.shape[axis] == 1) context.out[0].info.shape[axis] = 1;
  }
}

void Slice(RuleContext& context) {
  Resize(context);
  const TracedValue& x = context.in[0];
  TracedValue& y = context.out[0];
  const Shape steps = context.List("steps", 4);
  const Shape listed = context.List("axes", 3);
  const Dims starts = context.input(1).info.Elements().value_or(Dims());
  const Dims ends = context.input(2).info.Elements().value_or(Dims());
  for (size_t i = 0; i < starts.size() && i < ends.size(); ++i) {
    const int axis = i < listed.size() ? context.Resolve(listed[i]) : static_cast<int>(i);
    const int64_t step = i < steps.size() ? steps[i] : 1;
    if (step < 0) {
      context.sets.Mix(x.axes[axis], Mixing::kMoved);
      y.axes[axis] = kNoAxis;
      context.flow.reverses_data |= x.depends_on_data && !x.info.shape[axis].is_number();
    } else if (starts[i] == 0 && step == 1 && !x.info.shape[axis].is_number()) {
      // Exporters slice a mask to the number of keys, which is the size that it already has.
      const AxisId limit = context.sets.Find(ends[i]);
      if (limit != kNoAxis) y.axes[axis] = context.sets.Tie(x.axes[axis], limit);
    }
  }
  for (int axis = 0; axis < context.rank(); ++axis) {
    if (!x.info.is_constant() || y.info.shape[axis].is_number()) continue;
    // A slice of a constant with a dynamic size is the first rows of a table of positions.
    y.axes[axis] = context.sets.OfSize(y.info.shape[axis]);
    context.sets.Mix(y.axes[axis], Mixing::kMoved);
  }
  FindSingleStepSlices(context);
}

void Concat(RuleContext& context) {
  const int axis = context.Axis(0);
  TracedValue& y = context.out[0];
  AxisIds parts;
  Dims sizes;
  for (const TracedValue& x : context.in) {
    AxisIds others = x.axes;
    others[axis] = kNoAxis;
    BroadcastInto(y.axes, others, context.sets);
    if (x.info.shape[axis] == 0) continue;
    parts.push_back(x.axes[axis]);
    sizes.push_back(x.info.shape[axis]);
  }
  if (parts.size() == 1) {
    y.axes[axis] = parts[0];
    return;
  }
  for (const AxisId part : parts) context.sets.Mix(part, Mixing::kMoved);
  y.axes[axis] = context.sets.Concatenate(parts, sizes, y.info.shape[axis]);
}

// Returns how a lookup at these indices mixes the values along `axis`.
Mixing MixingByIndices(AxisId axis, const TracedValue& indices, const AxisSets& sets) {
  if (indices.is_recurrent_counter) return Mixing::kCombined;
  if (indices.depends_on_data) return Mixing::kUnknown;
  // Indices into a flattened axis may well visit each row in its own place.
  if (!indices.position_axes.empty() && sets.Factors(axis).size() > 1) return Mixing::kUnknown;
  return indices.info.StaticElements() == Shape{0} ? Mixing::kFirstPicked : Mixing::kMoved;
}

void Gather(RuleContext& context) {
  const TracedValue& indices = context.in[1];
  const int axis = context.Axis(0);
  AxisIds& axes = context.out[0].axes;
  axes = context.in[0].axes;
  context.sets.Mix(axes[axis], MixingByIndices(axes[axis], indices, context.sets));
  axes.insert(axes.erase(axes.begin() + axis), indices.axes.begin(), indices.axes.end());
  if (!context.in[0].info.is_constant()) return;
  for (const AxisId position_axes : indices.position_axes)
    context.sets.Mix(position_axes, Mixing::kMoved);
}

void GatherElements(RuleContext& context) {
  const int axis = context.Axis(0);
  AxisIds others = context.in[0].axes;
  context.sets.Mix(others[axis], MixingByIndices(others[axis], context.in[1], context.sets));
  others[axis] = kNoAxis;
  context.out[0].axes = context.in[1].axes;
  BroadcastInto(context.out[0].axes, others, context.sets);
}

void ScatterElements(RuleContext& context) {
  KeepEqualAxes(context);
  const int axis = context.Axis(0);
  for (const TracedValue& x : context.in) {
    AxisIds others = x.axes;
    context.sets.Mix(others[axis], Mixing::kUnknown);
    others[axis] = kNoAxis;
    BroadcastInto(context.out[0].axes, others, context.sets);
  }
}

void ScatterND(RuleContext& context) {
  KeepEqualAxes(context);
  context.is_understood = false;
}

void Range(RuleContext& context) {
  TracedValue& y = context.out[0];
  y.axes[0] = context.sets.OfSize(y.info.shape[0]);
  if (kFloats.Has(y.info.dtype)) {
    context.sets.Mix(y.axes[0], Mixing::kMoved);
  } else {
    y.position_axes = y.axes;
  }
}

void Reduce(RuleContext& context) {
  Shape axes =
      context.node.op.starts_with("Arg") ? Shape{context.Axis(0)} : context.List("axes", 1);
  if (axes.empty() && context.node.Get<int64_t>("noop_with_empty_axes", 0) == 0) {
    axes = AxesBetween(0, context.rank());
  }
  for (int64_t& axis : axes) axis = context.Resolve(axis);
  Combine(context, axes);
  AxisIds& kept = context.out[0].axes;
  const bool keeps_rank = std::ssize(kept) == context.rank();
  kept.clear();
  for (int axis = 0; axis < context.rank(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (keeps_rank || !reduced) kept.push_back(reduced ? kNoAxis : context.in[0].axes[axis]);
  }
}

void Softmax(RuleContext& context) {
  KeepEqualAxes(context);
  const bool flattens = context.node.opset < 13;
  const int axis = context.Axis(flattens ? 1 : -1);
  Combine(context, AxesBetween(axis, flattens ? context.rank() : axis + 1));
}

void LayerNormalization(RuleContext& context) {
  KeepEqualAxes(context);
  Combine(context, AxesBetween(context.Axis(-1), context.rank()));
}

void CumSum(RuleContext& context) {
  KeepEqualAxes(context);
  const Shape axis = context.in[1].info.StaticElements().value_or(Shape());
  context.is_understood = axis.size() == 1 && ResolveAxis(axis[0], context.rank()).ok();
  if (context.is_understood) Combine(context, {context.Resolve(axis[0])});
}

void TopK(RuleContext& context) {
  KeepEqualAxes(context);
  const int axis = context.Axis(-1);
  Combine(context, {axis});
  for (TracedValue& y : context.out) y.axes[axis] = kNoAxis;
}

void MatMul(RuleContext& context) {
  context.out[0].axes = Multiply(context.in[0].axes, context.in[1].axes, context.sets);
}

void Gemm(RuleContext& context) {
  AxisIds a = context.in[0].axes;
  AxisIds b = context.in[1].axes;
  if (context.node.Get<int64_t>("transA", 0) != 0) std::ranges::reverse(a);
  if (context.node.Get<int64_t>("transB", 0) != 0) std::ranges::reverse(b);
  context.out[0].axes = Multiply(a, b, context.sets);
  BroadcastInto(context.out[0].axes, context.input(2).axes, context.sets);
}

void Linear(RuleContext& context) {
  AxisIds& axes = context.out[0].axes;
  BroadcastInto(axes, Multiply(context.in[0].axes, {kNoAxis, kNoAxis}, context.sets), context.sets);
  BroadcastInto(axes, context.input(ops::kResidual).axes, context.sets);
}

void Attention(RuleContext& context) {
  const auto operand = [&](size_t i, const char* order) {
    return Permuted(context.input(i).axes, context.node.Get(order, Shape()));
  };
  const AxisIds q = operand(AttentionInput::kQ, "q_order");
  const AxisIds k = operand(AttentionInput::kK, "k_order");
  const AxisIds v = operand(AttentionInput::kV, "v_order");
  AxisIds scores = Multiply(q, k, context.sets);
  BroadcastInto(scores, operand(AttentionInput::kMask, "mask_order"), context.sets);
  const AxisIds result = Multiply(scores, v, context.sets);
  context.out[0].axes = Permuted(result, context.node.Get("output_order", Shape()));
}

// The rule for an operator that is defined on a batch of images or signals, along axis 0.
void BatchFirst(RuleContext& context) {
  KeepEqualAxes(context);
  const AxisIds& axes = context.in[0].axes;
  context.sets.MarkBatch(axes[0]);
  for (int axis = 1; axis < context.rank(); ++axis) context.sets.Mix(axes[axis], Mixing::kCombined);
}

void Convolution(RuleContext& context) {
  BatchFirst(context);
  AxisIds& axes = context.out[0].axes;
  const bool is_fused = context.node.op.starts_with("ragtime.");
  axes[is_fused ? axes.size() - 1 : 1] = kNoAxis;  // The filters are not the input's channels.
  context.sets.MixAll(context.input(ops::kWeights).axes, Mixing::kUnknown);
  if (is_fused) BroadcastInto(axes, context.input(ops::kResidual).axes, context.sets);
}

void Recurrent(RuleContext& context) {
  const bool batch_first = context.node.Get<int64_t>("layout", 0) != 0;
  const int batch_place = batch_first ? 0 : 1;
  const AxisIds& x = context.in[RecurrentInput::kX].axes;
  const AxisId steps = x[1 - batch_place];
  AxisId batch = x[batch_place];
  const TracedValue& lengths = context.input(RecurrentInput::kSequenceLens);
  if (lengths.info.present()) batch = context.sets.Tie(batch, lengths.axes[0]);
  if (lengths.copy_of) context.flow.sequence_lengths.try_emplace(*lengths.copy_of, steps);
  for (const size_t state : {RecurrentInput::kInitialH, RecurrentInput::kInitialC}) {
    const TracedValue& initial = context.input(state);
    if (initial.info.present()) batch = context.sets.Tie(batch, initial.axes[batch_place]);
  }
  context.sets.MarkBatch(batch);
  context.sets.MarkSequence(steps);
  context.sets.Mix(steps, Mixing::kCombined);
  context.sets.Mix(x[2], Mixing::kCombined);

  for (TracedValue& state : absl::MakeSpan(context.out).subspan(1)) state.axes[batch_place] = batch;
  context.out[0].axes = batch_first ? AxisIds{batch, steps, kNoAxis, kNoAxis}
                                    : AxisIds{steps, kNoAxis, batch, kNoAxis};
}

void ToSequence(RuleContext& context) {
  KeepEqualAxes(context);
  const AxisIds& data = context.in[0].axes;
  const bool has_lengths =
      context.node.op.ends_with("ToSequence") && context.input(1).info.present();
  context.sets.MarkBatch(context.sets.Tie(data[0], has_lengths ? context.in[1].axes[0] : kNoAxis));
  context.sets.MarkSequence(data[1]);
  context.sets.Mix(data[1], Mixing::kCombined);
}

void Dft(RuleContext& context) {
  KeepEqualAxes(context);
  const bool is_an_input = context.node.opset >= 20;
  Shape axis = {-2};  // This is the default of the input.
  if (!is_an_input) {
    axis = {context.Axis(1)};
  } else if (context.input(2).info.present()) {
    axis = context.List("axis", 2);
  }
  context.is_understood = axis.size() == 1 && ResolveAxis(axis[0], context.rank()).ok();
  if (context.is_understood)
    context.sets.Mix(context.in[0].axes[context.Resolve(axis[0])], Mixing::kCombined);
}

// The first input of ragtime.KeysInRange holds the number of keys of each sequence.
void KeysInRange(RuleContext& context) {
  const AxisId keys = context.sets.Find(context.out[0].info.shape.back());
  if (context.in[0].copy_of)
    context.flow.sequence_lengths.try_emplace(*context.in[0].copy_of, keys);
}

void NoAxesPassed(RuleContext& /*context*/) {}

using Rule = void (*)(RuleContext&);

constexpr std::pair<Rule, const char*> kRules[] = {
    {Elementwise,
     "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
     "LessOrEqual Max Min Mod Mul Or PRelu Pow StringConcat Sub Where Xor ragtime.ByteArithmetic "
     "ragtime.ClipGradient ragtime.GeluGradient"},
    {KeepEqualAxes,
     "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitCast BitwiseNot Cast Ceil Celu "
     "Clip Cos Cosh DequantizeLinear Dropout DynamicQuantizeLinear Elu Erf Exp Floor Gelu "
     "HardSigmoid HardSwish Identity IsNaN LeakyRelu Log Mish Neg Not QuantizeLinear "
     "RandomNormalLike RandomUniformLike Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh "
     "Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu ai.ragtime.UnpackSequence "
     "ragtime.BatchNormalization ragtime.Download ragtime.LookupTable ragtime.Require "
     "Expm1 Log1p RegexFullMatch ragtime.FindKeys ragtime.FormatNumbers ragtime.ParseNumbers "
     "ragtime.SumTo ragtime.ToBuffer ragtime.ToImage ragtime.Upload"},
    {NoAxesPassed, "ConstantOfShape Shape Size"},
    {Expand, "Expand"},
    {Range, "Range"},
    {Reshape, "Flatten Reshape Squeeze Unsqueeze ragtime.FitMask"},
    {Transpose, "Transpose"},
    {Resize, "Pad Resize Split Tile"},
    {Slice, "Slice"},
    {Concat, "Concat"},
    {Gather, "Gather com.microsoft.GatherBlockQuantized"},
    {GatherElements, "GatherElements"},
    {ScatterElements, "ScatterElements"},
    {ScatterND, "ScatterND"},
    {Dft, "DFT"},
    {KeysInRange, "ragtime.KeysInRange"},
    {Reduce, "ArgMax ArgMin ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"},
    {Softmax, "LogSoftmax Softmax"},
    {LayerNormalization, "LayerNormalization ragtime.NormalizationGradient"},
    {CumSum, "CumProd CumSum"},
    {TopK, "TopK"},
    {MatMul, "MatMul MatMulInteger"},
    {Gemm, "Gemm"},
    {Linear,
     "ragtime.BfloatLinear ragtime.BlockLinear ragtime.BlockQuantizedLinear ragtime.IntegerLinear "
     "ragtime.Linear ragtime.RowQuantizedLinear"},
    {Attention, "ragtime.Attention"},
    {BatchFirst,
     "AveragePool Col2Im GlobalAveragePool GlobalMaxPool GridSample GroupNormalization "
     "InstanceNormalization LinearAttention LpPool MaxPool ragtime.AveragePool "
     "ragtime.AveragePoolGradient ragtime.GroupNormalization ragtime.InstanceNormalization "
     "ragtime.LpPool ragtime.MaxPool ragtime.MaxPoolGradient ragtime.CouplePairs ragtime.Forest "
     "ragtime.SquaredDistances"},
    {Convolution,
     "Conv ConvTranspose ragtime.BfloatConv ragtime.BinaryConv ragtime.Conv ragtime.ConvTranspose "
     "ragtime.IntegerConv ragtime.IntegerInvertedResidual ragtime.InvertedResidual "
     "ragtime.RowQuantizedConv ragtime.WinogradConv"},
    {Recurrent, "GRU LSTM RNN"},
    {ToSequence, "ai.ragtime.ToSequence ai.ragtime.ToSequenceLike"},
};

Rule RuleFor(const std::string& op) {
  static const auto& by_name = *[] {
    auto* rules = new std::map<std::string, Rule>;
    for (const auto& [rule, names] : kRules) {
      for (const absl::string_view name : absl::StrSplit(names, ' ')) rules->emplace(name, rule);
    }
    return rules;
  }();
  const auto found = by_name.find(op);
  return found != by_name.end() ? found->second : nullptr;
}

}  // namespace

void ApplyAxisRule(const Plan::Step& step, const std::vector<TracedValue>& in,
                   std::vector<TracedValue>& out, AxisFlow& flow) {
  const Node node = {.op = step.op, .opset = step.opset, .attributes = step.attributes};
  RuleContext context = {node, *step.kernel, in, out, flow, flow.sets};
  const auto has_rank = [](const TracedValue& value) { return value.info.has_rank; };
  const Rule rule = RuleFor(step.op);
  if (rule != nullptr && std::ranges::all_of(in, has_rank) && std::ranges::all_of(out, has_rank)) {
    rule(context);
  } else {
    context.is_understood = false;
  }
  if (!context.is_understood) {
    for (const TracedValue& x : in) flow.sets.MixAll(x.axes, Mixing::kUnknown);
  }
}

}  // namespace ragtime
