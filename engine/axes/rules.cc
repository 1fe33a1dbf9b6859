#include "engine/axes/rules.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_split.h"
#include "engine/axes/reshape.h"
#include "engine/framework/axes.h"
#include "engine/framework/fused.h"

namespace ragtime {
namespace {

// A step whose inputs and outputs all have ranks, and whose shape rule has accepted them.
struct Site {
  const TracedValue& input(size_t i) const {
    static const TracedValue kLeftOut;
    return i < in.size() ? in[i] : kLeftOut;
  }
  int rank() const { return in[0].info.rank(); }
  // Counts a negative axis of input 0 from the end.
  int Resolve(int64_t axis) const { return static_cast<int>(axis < 0 ? axis + rank() : axis); }
  int Axis(int64_t fallback) const { return Resolve(node.Get("axis", fallback)); }
  // Integers that old opsets give as an attribute, and new ones as an input.
  Shape List(const char* attribute, size_t i) const {
    return node.Get(attribute, input(i).info.StaticElements().value_or(Shape()));
  }

  const Node& node;
  const Operator& op;
  const std::vector<TracedValue>& in;
  std::vector<TracedValue>& out;
  AxisFlow& flow;
  AxisSets& sets;
  bool is_sure = true;  // A rule clears this if it cannot tell what the step does.
};

// Ties `from` to the last axes of `to`, which grows to its rank.
void BroadcastInto(AxisIds& to, absl::Span<const AxisId> from, AxisSets& sets) {
  if (to.size() < from.size()) to.insert(to.begin(), from.size() - to.size(), kNoAxis);
  const size_t offset = to.size() - from.size();
  for (size_t i = 0; i < from.size(); ++i) to[offset + i] = sets.Tie(to[offset + i], from[i]);
}

// The axes of a product of two stacks of matrices.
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

// For an operator that treats the `chosen` axes of input 0 as one. It says nothing about which is
// the batch if it takes in all the open ones alike. Nor does a sum or a sort of one list of
// integers, since batch models do that to their sequences' lengths.
void Combine(Site& site, Ints chosen) {
  const TracedValue& x = site.in[0];
  size_t open = 0;
  size_t open_and_chosen = 0;
  for (int axis = 0; axis < site.rank(); ++axis) {
    const size_t factors = site.sets.OpenFactors(x.axes[axis]).size();
    open += factors;
    if (std::ranges::count(chosen, axis) > 0) open_and_chosen += factors;
  }
  if (open > 1 && open_and_chosen == open) return;
  const bool may_be_lengths = open == 1 && !kFloats.Has(x.info.dtype) && site.rank() <= 2 &&
                              !site.node.IsOneOf("CumProd CumSum");
  for (const int64_t axis : chosen) {
    site.sets.Mix(x.axes[axis], may_be_lengths ? Mixing::kUnknown : Mixing::kCombined);
  }
}

Shape AxesBetween(int first, int past) {
  Shape axes(std::max(past - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Each output keeps those axes of input 0 whose sizes it keeps.
void KeepEqualAxes(Site& site) {
  for (TracedValue& y : site.out) {
    for (int axis = 0; axis < site.rank() && y.info.rank() == site.rank(); ++axis) {
      if (y.info.shape[axis] == site.in[0].info.shape[axis]) y.axes[axis] = site.in[0].axes[axis];
    }
  }
}

void Elementwise(Site& site) {
  AxisIds& axes = site.out[0].axes;
  for (const TracedValue& x : site.in) BroadcastInto(axes, x.axes, site.sets);
  // A constant that varies along an axis, such as a table of positions, tells its indices apart.
  for (const TracedValue& x : site.in) {
    const size_t offset = axes.size() - x.axes.size();
    for (int i = 0; x.info.is_constant() && i < x.info.rank(); ++i) {
      if (x.info.shape[i] != 1) site.sets.Mix(axes[offset + i], Mixing::kMoved);
    }
  }
}

void Expand(Site& site) {
  const Dims sizes = site.in[1].info.Elements().value_or(Dims());
  AxisIds& axes = site.out[0].axes;
  BroadcastInto(axes, site.in[0].axes, site.sets);
  for (size_t i = 0; i < sizes.size(); ++i) {
    AxisId& axis = axes[axes.size() - sizes.size() + i];
    if (!sizes[i].is_number()) {
      axis = site.sets.Tie(axis, site.sets.Find(sizes[i]));
    } else if (sizes[i] != 1 && !site.sets.OpenFactors(axis).empty()) {
      axis = kNoAxis;  // An open axis that is expanded to a fixed size is expected to be 1.
    }
  }
}

void Reshape(Site& site) {
  if (site.in[0].info.is_constant()) return;
  site.out[0].axes = ReshapeAxes(site.in[0].axes, site.out[0].info.shape, site.sets);
}

void Transpose(Site& site) {
  const Shape order = TransposeOrder(site.node.Get("perm", Shape()), site.rank());
  site.out[0].axes = Permuted(site.in[0].axes, order);
}

// Values move along the axes whose sizes change.
void Resize(Site& site) {
  KeepEqualAxes(site);
  for (TracedValue& y : site.out) {
    for (int axis = 0; axis < site.rank(); ++axis) {
      if (y.axes[axis] == kNoAxis) site.sets.Mix(site.in[0].axes[axis], Mixing::kMoved);
    }
  }
}

void Slice(Site& site) {
  Resize(site);
  const TracedValue& x = site.in[0];
  TracedValue& y = site.out[0];
  const Shape steps = site.List("steps", 4);
  const Shape listed = site.List("axes", 3);
  const Dims starts = site.input(1).info.Elements().value_or(Dims());
  const Dims ends = site.input(2).info.Elements().value_or(Dims());
  for (size_t i = 0; i < starts.size() && i < ends.size(); ++i) {
    const int axis = i < listed.size() ? site.Resolve(listed[i]) : static_cast<int>(i);
    const int64_t step = i < steps.size() ? steps[i] : 1;
    if (step < 0) {
      site.sets.Mix(x.axes[axis], Mixing::kMoved);
      y.axes[axis] = kNoAxis;
      site.flow.reverses |= x.has_data && !x.info.shape[axis].is_number();
    } else if (starts[i] == 0 && step == 1 && !x.info.shape[axis].is_number()) {
      // Exporters cut a mask to the number of keys, which it is meant to have anyway.
      const AxisId limit = site.sets.Find(ends[i]);
      if (limit != kNoAxis) y.axes[axis] = site.sets.Tie(x.axes[axis], limit);
    }
  }
  for (int axis = 0; axis < site.rank(); ++axis) {
    if (!x.info.is_constant() || y.info.shape[axis].is_number()) continue;
    y.axes[axis] = site.sets.OfSize(y.info.shape[axis]);  // The first rows of a table.
    site.sets.Mix(y.axes[axis], Mixing::kMoved);
  }

  // The shape rule cannot promise that x[:, -1:] has one step, since x may have none. The result
  // is broadcast like a size of 1 all the same, so it must be tied to nothing.
  constexpr int64_t kLong = 1 << 16;
  ValueInfoList long_in;
  for (const TracedValue& value : site.in) long_in.push_back(value.info);
  std::ranges::replace_if(long_in[0].shape, std::not_fn(&Dim::is_number), Dim(kLong));
  ValueInfo long_out;
  if (!site.op.Infer(long_in, {&long_out, 1}).ok() || long_out.rank() != site.rank()) return;
  for (int axis = 0; axis < site.rank(); ++axis) {
    if (long_out.shape[axis] == 1) y.info.shape[axis] = 1;
  }
}

void Concat(Site& site) {
  const int axis = site.Axis(0);
  TracedValue& y = site.out[0];
  AxisIds parts;
  Dims sizes;
  for (const TracedValue& x : site.in) {
    AxisIds others = x.axes;
    others[axis] = kNoAxis;
    BroadcastInto(y.axes, others, site.sets);
    if (x.info.shape[axis] == 0) continue;
    parts.push_back(x.axes[axis]);
    sizes.push_back(x.info.shape[axis]);
  }
  if (parts.size() == 1) {
    y.axes[axis] = parts[0];
    return;
  }
  for (const AxisId part : parts) site.sets.Mix(part, Mixing::kMoved);
  y.axes[axis] = site.sets.Concatenate(parts, sizes, y.info.shape[axis]);
}

// What it does to an `axis` to be looked up at these indices.
Mixing MixingByIndices(AxisId axis, const TracedValue& indices, const AxisSets& sets) {
  if (indices.is_recurrent_counter) return Mixing::kCombined;
  if (indices.has_data) return Mixing::kUnknown;
  // Indices into a flattened axis may well visit each row in its own place.
  if (!indices.numbered.empty() && sets.Factors(axis).size() > 1) return Mixing::kUnknown;
  return indices.info.StaticElements() == Shape{0} ? Mixing::kFirstPicked : Mixing::kMoved;
}

void Gather(Site& site) {
  const TracedValue& indices = site.in[1];
  const int axis = site.Axis(0);
  AxisIds& axes = site.out[0].axes = site.in[0].axes;
  site.sets.Mix(axes[axis], MixingByIndices(axes[axis], indices, site.sets));
  axes.insert(axes.erase(axes.begin() + axis), indices.axes.begin(), indices.axes.end());
  if (!site.in[0].info.is_constant()) return;
  for (const AxisId numbered : indices.numbered) site.sets.Mix(numbered, Mixing::kMoved);
}

void GatherElements(Site& site) {
  const int axis = site.Axis(0);
  AxisIds others = site.in[0].axes;
  site.sets.Mix(others[axis], MixingByIndices(others[axis], site.in[1], site.sets));
  others[axis] = kNoAxis;
  site.out[0].axes = site.in[1].axes;
  BroadcastInto(site.out[0].axes, others, site.sets);
}

void ScatterElements(Site& site) {
  KeepEqualAxes(site);
  const int axis = site.Axis(0);
  for (const TracedValue& x : site.in) {
    AxisIds others = x.axes;
    site.sets.Mix(others[axis], Mixing::kUnknown);
    others[axis] = kNoAxis;
    BroadcastInto(site.out[0].axes, others, site.sets);
  }
}

void ScatterND(Site& site) {
  KeepEqualAxes(site);
  site.is_sure = false;
}

void Range(Site& site) {
  TracedValue& y = site.out[0];
  y.axes[0] = site.sets.OfSize(y.info.shape[0]);
  if (kFloats.Has(y.info.dtype)) {
    site.sets.Mix(y.axes[0], Mixing::kMoved);
  } else {
    y.numbered = y.axes;
  }
}

void Reduce(Site& site) {
  Shape axes = site.node.op.starts_with("Arg") ? Shape{site.Axis(0)} : site.List("axes", 1);
  if (axes.empty() && site.node.Get<int64_t>("noop_with_empty_axes", 0) == 0) {
    axes = AxesBetween(0, site.rank());
  }
  for (int64_t& axis : axes) axis = site.Resolve(axis);
  Combine(site, axes);
  AxisIds& kept = site.out[0].axes;
  const bool keeps_rank = std::ssize(kept) == site.rank();
  kept.clear();
  for (int axis = 0; axis < site.rank(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (keeps_rank || !reduced) kept.push_back(reduced ? kNoAxis : site.in[0].axes[axis]);
  }
}

void Softmax(Site& site) {
  KeepEqualAxes(site);
  const bool flattens = site.node.opset < 13;
  const int axis = site.Axis(flattens ? 1 : -1);
  Combine(site, AxesBetween(axis, flattens ? site.rank() : axis + 1));
}

void LayerNormalization(Site& site) {
  KeepEqualAxes(site);
  Combine(site, AxesBetween(site.Axis(-1), site.rank()));
}

void CumSum(Site& site) {
  KeepEqualAxes(site);
  const Shape axis = site.in[1].info.StaticElements().value_or(Shape());
  site.is_sure = axis.size() == 1 && ResolveAxis(axis[0], site.rank()).ok();
  if (site.is_sure) Combine(site, {site.Resolve(axis[0])});
}

void TopK(Site& site) {
  KeepEqualAxes(site);
  const int axis = site.Axis(-1);
  Combine(site, {axis});
  for (TracedValue& y : site.out) y.axes[axis] = kNoAxis;
}

void MatMul(Site& site) {
  site.out[0].axes = Multiply(site.in[0].axes, site.in[1].axes, site.sets);
}

void Gemm(Site& site) {
  AxisIds a = site.in[0].axes;
  AxisIds b = site.in[1].axes;
  if (site.node.Get<int64_t>("transA", 0) != 0) std::ranges::reverse(a);
  if (site.node.Get<int64_t>("transB", 0) != 0) std::ranges::reverse(b);
  site.out[0].axes = Multiply(a, b, site.sets);
  BroadcastInto(site.out[0].axes, site.input(2).axes, site.sets);
}

void Linear(Site& site) {
  AxisIds& axes = site.out[0].axes;
  BroadcastInto(axes, Multiply(site.in[0].axes, {kNoAxis, kNoAxis}, site.sets), site.sets);
  BroadcastInto(axes, site.input(ops::kResidual).axes, site.sets);
}

void Attention(Site& site) {
  const auto operand = [&](size_t i, const char* order) {
    return Permuted(site.input(i).axes, site.node.Get(order, Shape()));
  };
  AxisIds scores = Multiply(operand(0, "q_order"), operand(1, "k_order"), site.sets);
  BroadcastInto(scores, operand(3, "mask_order"), site.sets);
  const AxisIds result = Multiply(scores, operand(2, "v_order"), site.sets);
  site.out[0].axes = Permuted(result, site.node.Get("output_order", Shape()));
}

// An operator that is defined on a batch of images or signals, along axis 0.
void BatchFirst(Site& site) {
  KeepEqualAxes(site);
  const AxisIds& axes = site.in[0].axes;
  site.sets.MarkBatch(axes[0]);
  for (int axis = 1; axis < site.rank(); ++axis) site.sets.Mix(axes[axis], Mixing::kCombined);
}

void Convolution(Site& site) {
  BatchFirst(site);
  AxisIds& axes = site.out[0].axes;
  const bool is_fused = site.node.op.starts_with("ragtime.");
  axes[is_fused ? axes.size() - 1 : 1] = kNoAxis;  // The filters are not the input's channels.
  MixAll(site.input(ops::kWeights), Mixing::kUnknown, site.sets);
  if (is_fused) BroadcastInto(axes, site.input(ops::kResidual).axes, site.sets);
}

void Recurrent(Site& site) {
  enum Input { kX = 0, kLengths = 4, kInitialH = 5, kInitialC = 6 };
  const bool batch_first = site.node.Get<int64_t>("layout", 0) != 0;
  const int batch_place = batch_first ? 0 : 1;
  const AxisIds& x = site.in[kX].axes;
  const AxisId steps = x[1 - batch_place];
  AxisId batch = x[batch_place];
  const TracedValue& lengths = site.input(kLengths);
  if (lengths.info.present()) batch = site.sets.Tie(batch, lengths.axes[0]);
  if (lengths.copy_of) site.flow.lengths.try_emplace(*lengths.copy_of, steps);
  for (const Input state : {kInitialH, kInitialC}) {
    const TracedValue& initial = site.input(state);
    if (initial.info.present()) batch = site.sets.Tie(batch, initial.axes[batch_place]);
  }
  site.sets.MarkBatch(batch);
  site.sets.MarkSteps(steps);
  site.sets.Mix(steps, Mixing::kCombined);
  site.sets.Mix(x[2], Mixing::kCombined);

  for (TracedValue& state : absl::MakeSpan(site.out).subspan(1)) state.axes[batch_place] = batch;
  site.out[0].axes = batch_first ? AxisIds{batch, steps, kNoAxis, kNoAxis}
                                 : AxisIds{steps, kNoAxis, batch, kNoAxis};
}

void ToSequence(Site& site) {
  KeepEqualAxes(site);
  const AxisIds& data = site.in[0].axes;
  const bool has_lengths = site.node.op.ends_with("ToSequence") && site.input(1).info.present();
  site.sets.MarkBatch(site.sets.Tie(data[0], has_lengths ? site.in[1].axes[0] : kNoAxis));
  site.sets.MarkSteps(data[1]);
  site.sets.Mix(data[1], Mixing::kCombined);
}

void Dft(Site& site) {
  KeepEqualAxes(site);
  const bool is_an_input = site.node.opset >= 20;
  const Shape axis = !is_an_input                   ? Shape{site.Axis(1)}
                     : site.input(2).info.present() ? site.List("axis", 2)
                                                    : Shape{-2};
  site.is_sure = axis.size() == 1 && ResolveAxis(axis[0], site.rank()).ok();
  if (site.is_sure) site.sets.Mix(site.in[0].axes[site.Resolve(axis[0])], Mixing::kCombined);
}

// Its first input has the number of keys that each sequence has.
void KeysInRange(Site& site) {
  const AxisId keys = site.sets.Find(site.out[0].info.shape.back());
  if (site.in[0].copy_of) site.flow.lengths.try_emplace(*site.in[0].copy_of, keys);
}

void Nothing(Site& /*site*/) {}

using Rule = void (*)(Site&);

constexpr std::pair<Rule, const char*> kRules[] = {
    {Elementwise,
     "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less "
     "LessOrEqual Max Min Mod Mul Or PRelu Pow Sub Where Xor ragtime.ByteArithmetic"},
    {KeepEqualAxes,
     "Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitCast BitwiseNot Cast Ceil Celu "
     "Clip Cos Cosh DequantizeLinear Dropout DynamicQuantizeLinear Elu Erf Exp Floor Gelu "
     "HardSigmoid HardSwish Identity IsNaN LeakyRelu Log Mish Neg Not QuantizeLinear "
     "RandomNormalLike RandomUniformLike Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh "
     "Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu ai.ragtime.UnpackSequence "
     "ragtime.BatchNormalization ragtime.Download ragtime.LookupTable ragtime.Upload"},
    {Nothing, "ConstantOfShape Shape Size"},
    {Expand, "Expand"},
    {Range, "Range"},
    {Reshape, "Flatten Reshape Squeeze Unsqueeze ragtime.FitMask"},
    {Transpose, "Transpose"},
    {Resize, "Pad Resize Split Tile"},
    {Slice, "Slice"},
    {Concat, "Concat"},
    {Gather, "Gather"},
    {GatherElements, "GatherElements"},
    {ScatterElements, "ScatterElements"},
    {ScatterND, "ScatterND"},
    {Dft, "DFT"},
    {KeysInRange, "ragtime.KeysInRange"},
    {Reduce, "ArgMax ArgMin ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"},
    {Softmax, "LogSoftmax Softmax"},
    {LayerNormalization, "LayerNormalization"},
    {CumSum, "CumProd CumSum"},
    {TopK, "TopK"},
    {MatMul, "MatMul MatMulInteger"},
    {Gemm, "Gemm"},
    {Linear, "ragtime.BfloatLinear ragtime.IntegerLinear ragtime.Linear"},
    {Attention, "ragtime.Attention"},
    {BatchFirst,
     "AveragePool Col2Im GlobalAveragePool GlobalMaxPool GridSample GroupNormalization "
     "InstanceNormalization LinearAttention LpPool MaxPool ragtime.AveragePool "
     "ragtime.GroupNormalization ragtime.InstanceNormalization ragtime.LpPool ragtime.MaxPool"},
    {Convolution,
     "Conv ConvTranspose ragtime.BfloatConv ragtime.BinaryConv ragtime.Conv ragtime.ConvTranspose "
     "ragtime.IntegerConv ragtime.InvertedResidual ragtime.WinogradConv"},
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

// Gives each axis that the rule has left open the one that its size points to. An axis that a value
// has twice pairs each of its indices with the others.
void CompleteAxes(TracedValue& y, AxisSets& sets) {
  y.axes.resize(y.info.shape.size(), kNoAxis);
  for (size_t i = 0; i < y.axes.size(); ++i) {
    if (y.info.shape[i] == 1) {
      y.axes[i] = kNoAxis;
    } else if (y.axes[i] == kNoAxis) {
      y.axes[i] = sets.OfSize(y.info.shape[i]);
    }
    for (size_t earlier = 0; earlier < i; ++earlier) {
      if (sets.Same(y.axes[earlier], y.axes[i])) sets.Mix(y.axes[i], Mixing::kCombined);
    }
  }
}

// Follows where the outputs' elements come from. Numbers along an axis that become floats are a
// positional encoding, and those that become flags are a mask. Those that meet data as integers may
// be no more than indices into it.
void FollowElements(Site& site) {
  if (site.node.IsOneOf("Shape Size")) return;
  const bool has_data = std::ranges::any_of(site.in, &TracedValue::has_data);
  for (TracedValue& y : site.out) {
    y.has_data |= has_data;
    const bool stays_a_number = !y.has_data && !kFloats.Has(y.info.dtype);
    for (const TracedValue& x : site.in) {
      const bool is_flag = x.info.dtype == DType::kBool || y.info.dtype == DType::kBool;
      for (const AxisId axis : x.numbered) {
        if (!stays_a_number || std::ssize(y.numbered) >= kMaxRank) {
          site.sets.Mix(axis, y.has_data && !is_flag ? Mixing::kUnknown : Mixing::kMoved);
        } else if (std::ranges::count(y.numbered, axis) == 0) {
          y.numbered.push_back(axis);
        }
      }
    }
  }
  if (site.node.IsOneOf("Cast Expand Gather Identity Reshape Squeeze TopK Unsqueeze")) {
    site.out[0].copy_of = site.in[0].copy_of;
    site.out[0].is_recurrent_counter = site.in[0].is_recurrent_counter;
  }
}

}  // namespace

void ApplyAxisRule(const Plan::Step& step, const std::vector<TracedValue>& in,
                   std::vector<TracedValue>& out, AxisFlow& flow) {
  const Node node = {.op = step.op, .opset = step.opset, .attributes = step.attributes};
  Site site = {node, *step.kernel, in, out, flow, flow.sets};
  const auto has_rank = [](const TracedValue& value) { return value.info.has_rank; };
  const Rule rule = RuleFor(step.op);
  if (rule != nullptr && std::ranges::all_of(in, has_rank) && std::ranges::all_of(out, has_rank)) {
    rule(site);
  } else {
    site.is_sure = false;
  }
  if (!site.is_sure) {
    for (const TracedValue& x : in) MixAll(x, Mixing::kUnknown, flow.sets);
  }
  for (TracedValue& y : out) CompleteAxes(y, flow.sets);
  FollowElements(site);
}

void MixAll(const TracedValue& value, Mixing mixing, AxisSets& sets) {
  for (const AxisId axis : value.axes) sets.Mix(axis, mixing);
}

}  // namespace ragtime
