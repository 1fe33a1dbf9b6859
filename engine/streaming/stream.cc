#include "engine/streaming/stream.h"

#include <algorithm>

#include "base/status.h"
#include "engine/passes/passes.h"
#include "engine/passes/validate.h"
#include "engine/streaming/rules.h"

namespace ragtime {
namespace {

using StreamRule = absl::Status (*)(StreamGraph&, Node);

absl::Status MeasureLength(StreamGraph& graph, Node node) {
  const Timing steps = graph.timing(node.inputs[0]);
  const Dim length = graph.info(node.inputs[0]).shape[steps.axis];
  graph.SetTiming(node.outputs[0], {Timing::kLength, 0, steps.clock, length});
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it has the type of a rule.
absl::Status RefuseDynamicScale(StreamGraph& /*graph*/, Node /*node*/) {
  return Invalid(
      "its scale covers all the steps of a call. Serve the FP32 file with precision=int8 instead");
}

constexpr std::pair<StreamRule, std::string_view> kStreamRules[] = {
    {MeasureLength, "Shape Size"},
    {RefuseDynamicScale, "DynamicQuantizeLinear"},
    {streaming::Concat, "Concat"},
    {streaming::ConvolutionOrPool,
     "ragtime.AveragePool ragtime.BinaryConv ragtime.Conv ragtime.IntegerConv ragtime.LpPool "
     "ragtime.MaxPool"},
    {streaming::ConvTranspose, "ragtime.ConvTranspose"},
    {streaming::CumSum, "CumProd CumSum"},
    {streaming::Expand, "Expand"},
    {streaming::Gather, "Gather"},
    {streaming::Pad, "Pad"},
    {streaming::Recurrent, "GRU LSTM RNN"},
    {streaming::Reduce, "ReduceL2 ReduceMean ReduceProd ReduceSum"},
    {streaming::Reshape, "Flatten Reshape Squeeze Unsqueeze"},
    {streaming::Resize, "Resize"},
    {streaming::Slice, "Slice"},
};

StreamRule RuleFor(const Node& node, const Target& target) {
  const auto* found = std::ranges::find_if(
      kStreamRules, [&](const auto& entry) { return node.IsOneOf(entry.second); });
  const bool has_rule = found != std::end(kStreamRules) && !target.HasPlugin(node.op);
  return has_rule ? found->first : streaming::EachStepAlone;
}

// Arithmetic on a length is harmless for as long as nothing needs its result. The one use that
// works for a chunk too is to repeat a value for each step.
absl::Status FollowLength(StreamGraph& graph, Node node) {
  std::optional<Timing> source;
  for (const ValueId input : node.inputs) {
    const Timing timing = graph.timing(input);
    if (timing.kind != Timing::kLength) continue;
    if (!source) source = timing;
    if (source->clock != timing.clock) source->clock.reset();
  }
  for (const ValueId output : node.outputs) {
    const ValueInfo info = graph.info(output);
    const std::optional<int> axis = OnlyDynamicAxis(info);
    const bool repeats =
        node.op == "ConstantOfShape" ||
        (node.IsOneOf("Expand Tile") && graph.timing(node.inputs[0]).kind == Timing::kFixed);
    if (info.StaticShape()) {
      graph.SetTiming(output, *source);
    } else if (repeats && axis && source->clock && info.shape[*axis] == source->length) {
      graph.SetSteps(output, *axis, *source->clock);
    } else {
      return Invalid("it uses the length of the whole sequence, or the positions in it");
    }
  }
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

absl::Status StreamNode(StreamGraph& graph, Node node) {
  const auto reads = [&](Timing::Kind kind) {
    return std::ranges::any_of(node.inputs,
                               [&](ValueId id) { return graph.timing(id).kind == kind; });
  };
  if (reads(Timing::kSoFar)) {
    if (reads(Timing::kSteps))
      return Invalid("it combines steps with a value that is final only at the sequence's end");
    if (reads(Timing::kLength)) return Invalid("it uses the length of the whole sequence");
    for (const ValueId output : node.outputs) graph.SetTiming(output, {Timing::kSoFar});
  } else if (reads(Timing::kSteps)) {
    const StreamRule rule = RuleFor(node, graph.target());
    return rule(graph, std::move(node));
  } else if (reads(Timing::kLength)) {
    return FollowLength(graph, std::move(node));
  }
  graph.Keep(std::move(node));
  return absl::OkStatus();
}

// Each input with steps has a clock of its own, so one may run ahead of another. The state keeps
// each other input, for a last chunk that brings none.
absl::Status StartInputs(const Signature& signature, StreamGraph& graph, StateSpec& spec) {
  int states = 0;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& input = signature.inputs[i];
    const ValueId id = graph.graph().inputs[i].value;
    std::optional<int>& remembered = spec.remembered.emplace_back();
    if (input.sequence_axis) {
      if (OnlyDynamicAxis(graph.info(id)) != input.sequence_axis)
        return Invalid("input {:?} must always have the same length", input.name);
      graph.SetSteps(id, *input.sequence_axis, graph.NewClock());
      continue;
    }
    RAGTIME_ASSIGN_OR_RETURN(Tensor zeros, graph.Zeros(input.dtype, input.shape));
    graph.set_name(input.name);
    graph.AddState(std::move(zeros));
    graph.SetNext(id);
    remembered = states++;
  }
  return absl::OkStatus();
}

absl::Status DescribeOutput(const ValueInfo& info, const Timing& timing, TensorSpec& spec) {
  if (timing.kind == Timing::kLength)
    return Invalid("output {:?} depends on the length of the whole sequence", spec.name);
  if (info.has_rank) {
    spec.has_rank = true;
    spec.shape = ShapeWithLength(info, TensorSpec::kDynamic);
  }
  // Only an output whose chunks join has a sequence axis.
  spec.sequence_axis.reset();
  if (timing.kind == Timing::kSteps) spec.sequence_axis = timing.axis;
  if (spec.batch_axis == spec.sequence_axis) spec.batch_axis.reset();
  spec.ambiguous = false;
  return absl::OkStatus();
}

}  // namespace

absl::Status FixBatchOfOne(Signature& signature, Graph& graph) {
  RAGTIME_RETURN_IF_ERROR(signature.CheckBatchAxes());
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    TensorSpec& spec = signature.inputs[i];
    if (!spec.has_rank) return Invalid("the file gives input {:?} no shape", spec.name);
    if (spec.batch_axis) spec.shape[*spec.batch_axis] = 1;
    Dims& shape = graph.values[graph.inputs[i].value].info.shape;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (spec.shape[axis] != TensorSpec::kDynamic) {
        shape[axis] = spec.shape[axis];
      } else if (axis != spec.sequence_axis) {
        return Invalid(
            "input {:?} has the shape {}, but only its batch axis and its time axis may be dynamic",
            spec.name, ToString(spec.shape));
      }
    }
  }
  const auto has_steps = [](const TensorSpec& spec) { return spec.sequence_axis.has_value(); };
  if (std::ranges::any_of(signature.inputs, has_steps)) return absl::OkStatus();
  return Invalid(
      "no input has a dynamic axis for time. If the one that was taken for the batch is time, give "
      "the model the setting batch_axis=none");
}

absl::StatusOr<StateSpec> Stream(const Target& target, Signature& signature, Graph& graph) {
  StateSpec spec = {.kind = StateSpec::kStreamed};
  StreamGraph streamed(graph, target);
  RAGTIME_RETURN_IF_ERROR(StartInputs(signature, streamed, spec));
  for (Node& node : std::exchange(graph.nodes, {})) {
    const std::string label = node.Label();
    streamed.set_name(node.name.empty() ? node.op : node.name);
    const absl::Status status = StreamNode(streamed, std::move(node));
    if (IsOutOfMemory(status)) return status;
    if (!status.ok()) return Invalid("{} cannot be streamed: {}", label, MessageOf(status));
  }
  spec.inputs = streamed.TakeHiddenInputs();

  // Dropping an Identity gives an output another value, which may have no timing.
  std::vector<Timing> timings;
  for (const Graph::Output& output : graph.outputs)
    timings.push_back(streamed.timing(output.value));
  RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
  DropIdentities(graph);
  DropDead(graph);
  RAGTIME_RETURN_IF_ERROR(Validate(graph, target));
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    RAGTIME_RETURN_IF_ERROR(
        DescribeOutput(graph.info(graph.outputs[i].value), timings[i], signature.outputs[i]));
  }
  return spec;
}

}  // namespace ragtime
