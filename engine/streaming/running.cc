// The rules for nodes that carry a summary of all earlier steps.

#include <algorithm>

#include "base/status.h"
#include "engine/axes/operator_inputs.h"
#include "engine/framework/axes.h"
#include "engine/streaming/rules.h"
#include "engine/tensor/padding.h"
#include "engine/tensor/strides.h"

namespace ragtime::streaming {
namespace {

// Adds a state that holds one step of `steps`, and starts as `value`. Returns that step, followed
// by this chunk's.
absl::StatusOr<ValueId> AfterCarriedStep(StreamGraph& graph, ValueId steps, double value) {
  const ValueInfo info = graph.info(steps);
  RAGTIME_ASSIGN_OR_RETURN(Tensor initial, graph.Zeros(info.dtype, ShapeWithLength(info, 1)));
  RAGTIME_ASSIGN_OR_RETURN(const Tensor scalar, PaddingScalar(info.dtype, value));
  CopyBroadcast(scalar, initial);
  return graph.Add("Concat", {graph.AddState(std::move(initial)), steps},
                   {{"axis", int64_t{graph.timing(steps).axis}}});
}

// Whether the cell's sequence_lens only repeat the length of its input.
bool TakesAllSteps(const StreamGraph& graph, const Node& node, const Dim& length) {
  const ValueId lengths = node.input(RecurrentInput::kSequenceLens);
  if (lengths == kNoValue) return true;
  const std::optional<Dims> each = graph.info(lengths).Elements();
  return each && std::ranges::count(*each, length) == std::ssize(*each);
}

// Adds the state for initial_h or initial_c, and returns what the cell starts this chunk from.
absl::StatusOr<ValueId> AddCellState(StreamGraph& graph, ValueId given, DType dtype,
                                     const Shape& shape) {
  const ValueInfo info = graph.info(given);
  if (info.is_constant()) return graph.AddState(*info.tensor);
  RAGTIME_ASSIGN_OR_RETURN(Tensor zeros, graph.Zeros(dtype, shape));
  const ValueId state = graph.AddState(std::move(zeros));
  return given == kNoValue ? state : graph.Add("Where", {graph.IsFirst(), given, state});
}

}  // namespace

absl::Status Recurrent(StreamGraph& graph, Node node) {
  const Timing timing = graph.timing(node.inputs[RecurrentInput::kX]);
  const int time = node.Get<int64_t>("layout", 0) != 0 ? 1 : 0;
  if (timing.kind != Timing::kSteps || timing.axis == 2)
    return Invalid("its state or its features run along time");
  // A cell may run within each step, such as along the frequencies of one frame.
  if (timing.axis != time) return KeepInStep(graph, std::move(node));

  if (node.Get<std::string>("direction", "forward") != "forward")
    return Invalid("it also runs backwards, from the sequence's end");
  if (!TakesAllSteps(graph, node, graph.info(node.inputs[RecurrentInput::kX]).shape[time]))
    return Invalid("its sequence_lens are those of the whole sequence");
  const int states = node.op == "LSTM" ? 2 : 1;
  node.inputs.resize(std::max<size_t>(node.inputs.size(), RecurrentInput::kInitialH + states),
                     kNoValue);
  node.inputs[RecurrentInput::kSequenceLens] = kNoValue;
  const ValueInfo y = graph.info(node.outputs[0]);
  if (!HasStepsOnlyInFirstInput(graph, node) || OnlyDynamicAxis(y) != time)
    return Invalid("its weights or its initial state depend on the sequence");
  Shape shape = ShapeWithLength(y, 0);
  shape.erase(shape.begin() + time);

  for (int i = 0; i < states; ++i) {
    ValueId& initial = node.inputs[RecurrentInput::kInitialH + i];
    RAGTIME_ASSIGN_OR_RETURN(initial, AddCellState(graph, initial, y.dtype, shape));
    if (1 + i == std::ssize(node.outputs)) node.outputs.push_back(graph.ValueLike(initial));
    graph.SetNext(node.outputs[1 + i]);
    graph.SetTiming(node.outputs[1 + i], {Timing::kSoFar});
  }
  graph.SetSteps(node.outputs[0], time, *timing.clock);
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

// The total so far is summed as one more step, so the additions keep their order.
absl::Status CumSum(StreamGraph& graph, Node node) {
  const Timing timing = graph.timing(node.inputs[0]);
  const std::optional<Shape> given = ListOf(graph, node, "axis", 1);
  if (!given || given->size() != 1 || timing.kind != Timing::kSteps)
    return Invalid("its axis is not known at load");
  RAGTIME_ASSIGN_OR_RETURN(const int axis,
                           ResolveAxis((*given)[0], graph.info(node.inputs[0]).rank()));
  if (axis != timing.axis) return KeepInStep(graph, std::move(node));
  if (node.Get<int64_t>("reverse", 0) != 0) return Invalid("it runs from the sequence's end");

  RAGTIME_ASSIGN_OR_RETURN(const ValueId terms,
                           AfterCarriedStep(graph, node.inputs[0], node.op == "CumProd" ? 1 : 0));
  const ValueId totals = graph.Add(node.op, {terms, node.inputs[1]});
  graph.SetNext(graph.Slice(totals, axis, -1, INT64_MAX));
  const bool is_exclusive = node.Get<int64_t>("exclusive", 0) != 0;
  graph.Slice(totals, axis, is_exclusive ? 0 : 1, is_exclusive ? -1 : INT64_MAX, node.outputs[0]);
  graph.SetTiming(node.outputs[0], timing);
  return absl::OkStatus();
}

absl::Status Gather(StreamGraph& graph, Node node) {
  const Timing timing = graph.timing(node.inputs[0]);
  if (timing.kind != Timing::kSteps) return KeepInStep(graph, std::move(node));
  RAGTIME_ASSIGN_OR_RETURN(
      const int axis, ResolveAxis(node.Get<int64_t>("axis", 0), graph.info(node.inputs[0]).rank()));
  if (axis != timing.axis) return KeepInStep(graph, std::move(node));
  if (graph.info(node.inputs[1]).StaticElements() != Shape{-1})
    return Invalid("it picks steps by their place in the whole sequence");
  return OfLastStep(graph, std::move(node));
}

absl::Status OfLastStep(StreamGraph& graph, Node node) {
  RAGTIME_ASSIGN_OR_RETURN(const ValueId steps, AfterCarriedStep(graph, node.inputs[0], 0));
  const Shape shape = ShapeWithLength(graph.info(node.inputs[0]), 1);
  const ValueId last = graph.Slice(steps, graph.timing(node.inputs[0]).axis, -1, INT64_MAX);
  graph.SetNext(last);
  node.inputs[0] = graph.Add("Reshape", {last, graph.List(shape)});  // This fixes its size.
  graph.SetTiming(node.outputs[0], {Timing::kSoFar});
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

}  // namespace ragtime::streaming
