// The rules for nodes that add steps at a sequence's ends, or drop some. A ragtime.Window does that
// part of their work.

#include <algorithm>

#include "base/status.h"
#include "engine/framework/axes.h"
#include "engine/streaming/rules.h"
#include "engine/tensor/padding.h"

namespace ragtime::streaming {
namespace {

void SetList(StreamGraph& graph, const char* attribute, int input, const Shape& list, Node& node) {
  if (node.input(input) != kNoValue) {
    node.inputs[input] = graph.List(list);
  } else if (node.attributes.contains(attribute)) {
    node.attributes[attribute] = list;
  }
}

// Adds a Window before the node, which keeps only its work along the other axes.
absl::Status AddAfterWindow(StreamGraph& graph, Node node, const ops::StepWindows& windows,
                            ValueId fill = kNoValue) {
  for (const int64_t size : {windows.pad_begin, windows.pad_end, windows.stride}) {
    if (size < -kMaxElements || size > kMaxElements)
      return Invalid("it spans over {} steps", kMaxElements);
  }
  const int axis = graph.timing(node.inputs[0]).axis;
  if (OnlyDynamicAxis(graph.info(node.outputs[0])) != axis)
    return Invalid("its sizes are not known at load");
  RAGTIME_ASSIGN_OR_RETURN(const StreamGraph::Windowed windowed,
                           graph.AddWindow({{node.inputs.data(), windows, fill}}));
  graph.SetSteps(node.outputs[0], axis, windowed.clock);
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

bool IsZeros(const ValueInfo& info) {
  if (!info.is_constant()) return false;
  const std::byte* bytes = info.tensor->data();
  return std::count(bytes, bytes + info.tensor->byte_size(), std::byte{0}) ==
         info.tensor->byte_size();
}

}  // namespace

absl::Status Pad(StreamGraph& graph, Node node) {
  std::optional<Shape> pads = ListOf(graph, node, "pads", 1);
  const std::optional<size_t> place = pads && HasStepsOnlyInFirstInput(graph, node)
                                          ? PlaceOfTime(graph, node, 3, pads->size() / 2)
                                          : std::nullopt;
  if (!place) return EachStepAlone(graph, std::move(node));
  ops::StepWindows windows = {.pad_begin = std::exchange((*pads)[*place], 0),
                              .pad_end = std::exchange((*pads)[pads->size() / 2 + *place], 0)};
  if (windows.pad_begin == 0 && windows.pad_end == 0) return KeepInStep(graph, std::move(node));

  const auto mode = node.Get<std::string>("mode", "constant");
  if (mode == "wrap") return Invalid("it pads the sequence's start with its end");
  const auto [least, most] = std::minmax(windows.pad_begin, windows.pad_end);
  if (mode != "constant" && most > 0) {
    if (least < 0) return Invalid("it both drops steps and repeats them");
    windows.padding = mode == "edge" ? ops::StepWindows::kEdge : ops::StepWindows::kReflect;
  }
  ValueId fill = node.input(2);
  if (fill == kNoValue) {
    RAGTIME_ASSIGN_OR_RETURN(
        Tensor scalar, PaddingScalar(graph.info(node.inputs[0]).dtype, node.Get("value", 0.0F)));
    fill = graph.Constant(std::move(scalar));
  }
  if (std::ranges::count(*pads, 0) == std::ssize(*pads)) {
    node = {"Identity", node.opset, node.name, {node.inputs[0]}, node.outputs};
  } else {
    SetList(graph, "pads", 1, *pads, node);
  }
  return AddAfterWindow(graph, std::move(node), windows, fill);
}

// Joining steps with constant zeros is another way to write a Pad.
absl::Status Concat(StreamGraph& graph, Node node) {
  const ValueInfo y = graph.info(node.outputs[0]);
  const std::optional<int> axis = OnlyDynamicAxis(y);
  if (!axis || ResolveAxis(node.Get<int64_t>("axis", 0), y.rank()).value_or(-1) != *axis)
    return EachStepAlone(graph, std::move(node));

  ops::StepWindows windows;
  ValueId steps = kNoValue;
  for (const ValueId id : node.inputs) {
    if (IsZeros(graph.info(id))) {
      (steps == kNoValue ? windows.pad_begin : windows.pad_end) +=
          graph.info(id).shape[*axis].number();
    } else if (steps == kNoValue && graph.timing(id).kind == Timing::kSteps) {
      steps = id;
    } else {
      return Invalid("it joins the sequence with something other than zeros, along time");
    }
  }
  return AddAfterWindow(graph, {"Identity", node.opset, node.name, {steps}, node.outputs}, windows);
}

absl::Status Slice(StreamGraph& graph, Node node) {
  std::optional<Shape> starts = ListOf(graph, node, "starts", 1);
  std::optional<Shape> ends = ListOf(graph, node, "ends", 2);
  const std::optional<Shape> strides = ListOf(graph, node, "steps", 4);
  const std::optional<size_t> place =
      starts && ends && strides && HasStepsOnlyInFirstInput(graph, node)
          ? PlaceOfTime(graph, node, 3, starts->size())
          : std::nullopt;
  if (!place) return EachStepAlone(graph, std::move(node));

  const int64_t start = (*starts)[*place];
  const int64_t stride = strides->empty() ? 1 : (*strides)[*place];
  const int64_t end = (*ends)[*place];
  const bool goes_to_end = end >= kMaxElements;
  if (stride < 0) return Invalid("it reverses the sequence");
  if (goes_to_end && start == -1) return OfLastStep(graph, std::move(node));
  if (goes_to_end && start == 0 && stride == 1) return KeepInStep(graph, std::move(node));
  if (start < 0 || (end >= 0 && !goes_to_end))
    return Invalid("it takes a fixed number of steps from one end of the sequence");

  (*starts)[*place] = 0;
  (*ends)[*place] = INT64_MAX;
  SetList(graph, "starts", 1, *starts, node);
  SetList(graph, "ends", 2, *ends, node);
  return AddAfterWindow(graph, std::move(node),
                        {.stride = stride, .pad_begin = -start, .pad_end = goes_to_end ? 0 : end});
}

}  // namespace ragtime::streaming
