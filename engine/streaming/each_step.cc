// The rules for nodes that need no state, since they treat each step by itself.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/status.h"
#include "engine/framework/axes.h"
#include "engine/operators/registry.h"
#include "engine/streaming/rules.h"

namespace ragtime::streaming {
namespace {

// These mix steps only by summing over time, which leaves their output without that axis.
constexpr std::string_view kKeepEveryStep =
    "Add And ArgMax ArgMin BatchNormalization BitShift BitwiseAnd BitwiseOr BitwiseXor "
    "DequantizeLinear Div Equal Expand Gemm Greater GreaterOrEqual Less LessOrEqual MatMul "
    "MatMulInteger Max Min Mod Mul Or PRelu Pow QuantizeLinear ReduceMax ReduceMin Sub TopK "
    "Transpose Where Xor ragtime.BatchNormalization ragtime.ByteArithmetic ragtime.IntegerLinear "
    "ragtime.Linear ragtime.LookupTable";
// These would change the number of steps if they worked along time.
constexpr std::string_view kMoveElements = "Concat Pad Resize Slice Split Tile";
// These treat each index of axis 0 by itself.
constexpr std::string_view kTakeBatches =
    "GlobalAveragePool GlobalMaxPool GroupNormalization InstanceNormalization "
    "ragtime.GroupNormalization ragtime.InstanceNormalization";

// Whether the operator promises that each row has the same bits alone, and no row spans steps.
bool HasStepsInRowsOfTheirOwn(const StreamGraph& graph, const Node& node) {
  const auto op = MakeOperator(graph.graph(), node, graph.target());
  const std::optional<int> row_rank =
      op.ok() ? (*op)->RowRank(graph.graph().InputInfos(node)) : std::nullopt;
  return row_rank && std::ranges::all_of(node.inputs, [&](ValueId id) {
           const Timing timing = graph.timing(id);
           return timing.kind != Timing::kSteps || timing.axis < graph.info(id).rank() - *row_rank;
         });
}

bool TreatsEachStepAlone(const StreamGraph& graph, const Node& node) {
  if (graph.target().HasPlugin(node.op)) return HasStepsInRowsOfTheirOwn(graph, node);
  if (node.IsOneOf(kKeepEveryStep) || HasStepsInRowsOfTheirOwn(graph, node)) return true;
  const Timing timing = graph.timing(node.inputs[0]);
  const ValueInfo x = graph.info(node.inputs[0]);
  if (node.op == "Concat") {
    const auto along = ResolveAxis(node.Get<int64_t>("axis", 0), x.rank());
    return along.ok() && graph.info(node.outputs[0]).shape[*along].is_number();
  }
  if (!HasStepsOnlyInFirstInput(graph, node)) return false;
  if (node.IsOneOf(kMoveElements)) {
    const ValueInfo y = graph.info(node.outputs[0]);
    const bool crops =
        node.Get<std::string>("coordinate_transformation_mode", "") == "tf_crop_and_resize";
    return y.has_rank && y.shape[timing.axis] == x.shape[timing.axis] && !crops;
  }
  if (node.IsOneOf("LogSoftmax Softmax") && node.opset >= 13) {
    return ResolveAxis(node.Get<int64_t>("axis", -1), x.rank()).value_or(0) != timing.axis;
  }
  return node.IsOneOf(kTakeBatches) && timing.axis == 0;
}

absl::Status NeedsAllSteps() { return Invalid("it combines steps from all over the sequence"); }

}  // namespace

absl::Status KeepInStep(StreamGraph& graph, Node node) {
  std::vector<WindowStream> streams;
  for (ValueId& input : node.inputs) {
    const Timing::Kind kind = graph.timing(input).kind;
    if (kind == Timing::kLength) return Invalid("it uses the length of the whole sequence");
    if (kind == Timing::kSteps) {
      streams.push_back({&input});
    } else if (!graph.info(input).StaticShape()) {
      return Invalid("one of its inputs has no steps, and a size that is not known at load");
    }
  }
  StepClock clock = *graph.timing(*streams[0].value).clock;
  const auto lags = [&](const WindowStream& each) {
    return graph.timing(*each.value).clock != clock;
  };
  if (std::ranges::any_of(streams, lags)) {
    RAGTIME_ASSIGN_OR_RETURN(const StreamGraph::Windowed aligned, graph.AddWindow(streams));
    clock = aligned.clock;
  }
  for (const ValueId output : node.outputs) {
    const std::optional<int> axis = OnlyDynamicAxis(graph.info(output));
    if (!axis) return NeedsAllSteps();
    graph.SetSteps(output, *axis, clock);
  }
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

absl::Status EachStepAlone(StreamGraph& graph, Node node) {
  if (TreatsEachStepAlone(graph, node)) return KeepInStep(graph, std::move(node));
  if (node.IsOneOf("If Loop")) return Invalid("steps cannot be streamed through its subgraphs");
  const auto is_length = [&](ValueId id) { return graph.timing(id).kind == Timing::kLength; };
  if (std::ranges::any_of(node.inputs, is_length))
    return Invalid("it uses the length of the whole sequence");
  return Invalid("it may combine steps from all over the sequence");
}

// A target shape may hold another value's length, and a 0 or a -1 means something else when a chunk
// has no steps. So the target becomes a constant, in which only the steps are left open.
absl::Status Reshape(StreamGraph& graph, Node node) {
  const Timing timing = graph.timing(node.inputs[0]);
  const ValueInfo y = graph.info(node.outputs[0]);
  const std::optional<int> axis = OnlyDynamicAxis(y);
  absl::Status refusal = Invalid("it does not keep the steps apart, on an axis of their own");
  if (timing.kind != Timing::kSteps || !axis) return refusal;

  const Shape from = ShapeWithLength(graph.info(node.inputs[0]), 1);
  const Shape to = ShapeWithLength(y, 1);
  RAGTIME_RETURN_IF_ERROR(CheckShape(from));
  RAGTIME_RETURN_IF_ERROR(CheckShape(to));
  const bool has_same_rows = CountElements(from, 0, timing.axis) == CountElements(to, 0, *axis);
  if (!has_same_rows || CountElements(to) == 0 || CountElements(from) % CountElements(to) != 0)
    return refusal;
  // A step may become several, as in a pixel shuffle.
  const int64_t factor = CountElements(from) / CountElements(to);
  graph.Add("Reshape", {node.inputs[0], graph.List(ShapeWithLength(y, -1))}, {}, node.outputs[0]);
  const StepClock clock = factor == 1 ? *timing.clock : graph.NewClock(timing.clock->owed);
  graph.SetSteps(node.outputs[0], *axis, clock);
  return absl::OkStatus();
}

absl::Status Expand(StreamGraph& graph, Node node) {
  if (graph.timing(node.inputs[0]).kind != Timing::kSteps) return NeedsAllSteps();
  node.inputs[1] = graph.List(ShapeWithLength(graph.info(node.outputs[0]), 1));
  return KeepInStep(graph, std::move(node));
}

// The order of a sum depends on the sizes of the axes after those that it reduces. So if time is
// one of those, it moves to the front meanwhile.
absl::Status Reduce(StreamGraph& graph, Node node) {
  if (HasStepsInRowsOfTheirOwn(graph, node)) return KeepInStep(graph, std::move(node));
  const Timing timing = graph.timing(node.inputs[0]);
  const int rank = graph.info(node.inputs[0]).rank();
  const ValueId output = node.outputs[0];
  const std::optional<int> axis = OnlyDynamicAxis(graph.info(output));
  const std::optional<Shape> listed = ListOf(graph, node, "axes", 1);
  if (!axis || !listed || timing.kind != Timing::kSteps) return NeedsAllSteps();
  RAGTIME_ASSIGN_OR_RETURN(Shape reduced, ResolveAxes(*listed, rank));
  for (int64_t& each : reduced) each += each < timing.axis ? 1 : 0;

  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + timing.axis, order.begin() + timing.axis + 1);
  node.attributes["axes"] = reduced;
  node.attributes["keepdims"] = int64_t{1};
  const ValueId moved = graph.Add("Transpose", {node.inputs[0]}, {{"perm", order}});
  const ValueId sums = graph.Add(node.op, {moved}, node.attributes);
  const ValueId restored = graph.Add("Transpose", {sums}, {{"perm", InverseOrder(order)}});
  graph.Add("Reshape", {restored, graph.List(ShapeWithLength(graph.info(output), -1))}, {}, output);
  graph.SetSteps(output, *axis, *timing.clock);
  return absl::OkStatus();
}

// Upsampling by a whole factor, to the nearest step, repeats each step.
absl::Status Resize(StreamGraph& graph, Node node) {
  if (TreatsEachStepAlone(graph, node)) return KeepInStep(graph, std::move(node));
  const bool is_old = node.opset < 11;
  const auto mapping = node.Get<std::string>("coordinate_transformation_mode", "half_pixel");
  const auto rounding = node.Get<std::string>("nearest_mode", "round_prefer_floor");
  const bool repeats = is_old || (mapping == "asymmetric" && rounding == "floor") ||
                       (mapping.ends_with("half_pixel") && rounding.starts_with("round"));
  const Tensor* scales = graph.info(node.input(is_old ? 1 : 2)).tensor;
  const std::optional<size_t> place = scales != nullptr && HasStepsOnlyInFirstInput(graph, node)
                                          ? PlaceOfTime(graph, node, 4, scales->size())
                                          : std::nullopt;
  const double scale = place ? scales->DoubleAt(static_cast<int64_t>(*place)) : 0;
  if (!repeats || node.Get<std::string>("mode", "nearest") != "nearest" || scale < 1 ||
      scale != std::floor(scale)) {
    return Invalid("only nearest-neighbour upsampling by a whole factor works on chunks");
  }
  const ValueId output = node.outputs[0];
  RAGTIME_RETURN_IF_ERROR(KeepInStep(graph, std::move(node)));
  const Timing timing = graph.timing(output);
  graph.SetSteps(output, timing.axis, graph.NewClock(timing.clock->owed));
  return absl::OkStatus();
}

}  // namespace ragtime::streaming
