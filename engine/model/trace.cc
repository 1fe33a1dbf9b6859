#include "engine/model/trace.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/find_masks.h"
#include "engine/model/find_steps.h"
#include "engine/model/trials.h"

namespace ragtime {
namespace {

Port PortOf(std::string name, const Fact& fact) {
  Port port = {.name = std::move(name), .dtype = fact.dtype, .has_rank = fact.has_rank};
  for (const Dim& size : fact.shape) {
    port.shape.push_back(size.is_number() ? size.number() : Port::kDynamic);
  }
  return port;
}

// Follows a batch of any size. It needs no choice of axes, and is the evidence for one.
AxisFlow FollowAnyBatch(const Plan& plan, const Signature& signature) {
  Symbols symbols;
  const auto open = [&](InputAxis) { return symbols.Fresh(Dim::kOtherAxis); };
  std::vector<Fact> inputs = InputFacts(signature, open);
  return FollowAxes(plan, std::move(inputs), symbols);
}

// Follows a batch of one, as an item is. The sizes tell what they vary with.
AxisFlow FollowOneItem(const Plan& plan, const Signature& signature) {
  Symbols symbols;
  std::vector<Fact> inputs = InputFacts(signature, [&](InputAxis at) -> Dim {
    const Port& port = signature.inputs[at.input];
    if (at.axis == port.batch_axis) return 1;
    const bool is_sequence = at.axis == port.sequence_axis || port.ambiguous;
    return symbols.Fresh(is_sequence ? Dim::kSequence : Dim::kOtherAxis);
  });
  return FollowAxes(plan, std::move(inputs), symbols);
}

// An input whose rank the file leaves open has its batch first, unless the graph would mix values
// along that axis at one of the usual ranks.
void DoubtUnrankedInputs(const Plan& plan, const Settings& settings, Signature& signature) {
  if (settings.batch_axis || std::ranges::all_of(signature.inputs, &Port::has_rank)) return;
  for (const int rank : {2, 3, 4}) {
    Signature ranked;
    ranked.inputs = signature.inputs;
    for (Port& port : ranked.inputs) {
      if (!std::exchange(port.has_rank, true)) port.shape.assign(rank, Port::kDynamic);
    }
    const AxisFlow flow = FollowAnyBatch(plan, ranked);
    for (size_t i = 0; flow.shapes_fit && i < signature.inputs.size(); ++i) {
      Port& port = signature.inputs[i];
      if (port.has_rank || settings.batch_axes.contains(port.name)) continue;
      const AxisIds& axes = flow.inputs[i].axes;
      // At too low a rank, an operator along the last axes reaches the first as well.
      const auto is_mixed = [&](AxisId axis) { return flow.sets.mixing(axis) > Mixing::kUnknown; };
      port.batch_axis_in_doubt |= is_mixed(axes[0]) && !std::ranges::all_of(axes, is_mixed);
    }
  }
}

void MarkUnreadInputs(const Plan& plan, Signature& signature) {
  std::vector<bool> is_read(plan.value_count());
  for (const ValueId id : plan.outputs()) is_read[id] = true;
  for (const Plan::Step& step : plan.steps()) {
    for (const ValueId id : step.inputs) {
      if (id != kNoValue && step.op != "Shape") is_read[id] = true;
    }
  }
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    signature.inputs[i].is_read = is_read[plan.inputs()[i]];
  }
}

// `one` is the output for a batch of one.
std::optional<int> TraceBatchAxis(const AxisFlow& any_batch, const Signature& signature, int output,
                                  const Fact& one) {
  const TracedValue& any = any_batch.outputs[output];
  const auto is_an_inputs_batch = [&](int axis) {
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      const Port& input = signature.inputs[i];
      if (!input.batch_axis || !input.has_rank) continue;
      if (any_batch.sets.Same(any.axes[axis], any_batch.inputs[i].axes[*input.batch_axis]))
        return true;
    }
    return false;
  };
  const int rank = any.fact.rank() == one.rank() ? one.rank() : 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (one.shape[axis] == 1 && is_an_inputs_batch(axis)) return axis;
  }
  // Either walk may have lost track of the axis, so one of the two signs must do.
  for (int axis = 0; axis < rank; ++axis) {
    if (one.shape[axis] == 1 && !any.fact.shape[axis].is_number()) return axis;
  }
  for (int axis = 0; axis < rank; ++axis) {
    if (!one.shape[axis].is_number() && is_an_inputs_batch(axis)) return axis;
  }
  // A model that was exported for a batch of one leaves no trace.
  for (int axis = 0; axis < one.rank(); ++axis) {
    if (one.shape[axis] == 1) return axis;
  }
  return std::nullopt;
}

// An axis that follows the inputs' lengths outranks one that depends on data.
void TraceSequenceAxis(const Fact& one, DimSpan doubtful, Port& port) {
  for (const int wanted : {int{Dim::kSequence}, int{Dim::kData}}) {
    for (int axis = 0; axis < one.rank(); ++axis) {
      if (axis == port.batch_axis || (one.shape[axis].sources() & wanted) == 0) continue;
      if (!port.sequence_axis) port.sequence_axis = axis;
      port.ambiguous |= one.shape[axis] != one.shape[*port.sequence_axis];
    }
    if (port.sequence_axis) break;
  }
  port.ambiguous |= !one.has_rank;
  // An input's axis that comes through untouched is no surer a sequence than it was there.
  port.ambiguous |=
      port.sequence_axis && std::ranges::count(doubtful, one.shape[*port.sequence_axis]) > 0;
  if (port.ambiguous) port.sequence_axis.reset();
}

// The axis of a slice such as x[:, -1:], which has one step, or none for an empty sequence.
std::optional<int> SingleStepAxis(const Shape& shape, std::optional<int> batch_axis,
                                  const Fact& any) {
  for (int axis = 0; axis < std::ssize(shape) && axis < any.rank(); ++axis) {
    const bool is_open = shape[axis] == Port::kDynamic && axis != batch_axis;
    if (is_open && any.shape[axis] == 1) return axis;
  }
  return std::nullopt;
}

absl::Status CheckAxes(const Port& port) {
  for (const std::optional<int>& axis : {port.batch_axis, port.sequence_axis}) {
    if (axis && port.has_rank && *axis >= std::ssize(port.shape)) {
      return Invalid("{:?} has shape {}, and so no axis {}", port.name, ToString(port.shape),
                     *axis);
    }
  }
  if (!port.batch_axis) return absl::OkStatus();
  if (port.batch_axis == port.sequence_axis ||
      (port.has_rank && std::abs(port.shape[*port.batch_axis]) != 1)) {
    return Invalid("axis {} of {:?}, which has shape {}, cannot be its batch axis",
                   *port.batch_axis, port.name, ToString(port.shape));
  }
  return absl::OkStatus();
}

absl::Status CheckNames(const Settings& settings, const Signature& signature) {
  for (const auto* setting : {&settings.batch_axes, &settings.sequence_axes}) {
    for (const auto& [name, axis] : *setting) {
      if (!signature.FindInput(name).ok() && !signature.FindOutput(name).ok()) {
        return Invalid("a setting names {:?}, which is no input or output", name);
      }
    }
  }
  return absl::OkStatus();
}

// The sizes of the inputs' open axes that may or may not be a sequence's length.
Dims DoubtfulSizes(const AxisFlow& one_item, const Signature& signature) {
  Dims lengths;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const Port& port = signature.inputs[i];
    if (port.sequence_axis && port.has_rank)
      lengths.push_back(one_item.inputs[i].fact.shape[*port.sequence_axis]);
  }
  Dims doubtful;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    for (const Dim& size : one_item.inputs[i].fact.shape) {
      if (signature.inputs[i].ambiguous && std::ranges::count(lengths, size) == 0)
        doubtful.push_back(size);
    }
  }
  return doubtful;
}

absl::Status TraceOutputs(const AxisFlow& any_batch, const AxisFlow& one_item,
                          const Settings& settings, Signature& signature) {
  const Dims doubtful = DoubtfulSizes(one_item, signature);
  const bool batched =
      std::ranges::any_of(signature.inputs, [](const Port& p) { return p.batch_axis.has_value(); });
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    Port& port = signature.outputs[i];
    const Fact& one = one_item.outputs[i].fact;
    const Shape declared = port.shape;
    if (!port.has_rank && one.has_rank) {
      port.has_rank = true;
      port.shape.assign(one.rank(), Port::kDynamic);
    }
    if (batched) port.batch_axis = TraceBatchAxis(any_batch, signature, i, one);
    ApplySetting(settings.batch_axes, port, port.batch_axis);
    if (!ApplySetting(settings.sequence_axes, port, port.sequence_axis)) {
      TraceSequenceAxis(one, doubtful, port);
      if (!port.sequence_axis && !port.ambiguous) {
        port.sequence_axis = SingleStepAxis(declared, port.batch_axis, any_batch.outputs[i].fact);
      }
    }
    RAGTIME_RETURN_IF_ERROR(CheckAxes(port));
  }
  return absl::OkStatus();
}

bool AllStartWithTheBatch(const std::vector<Port>& ports) {
  return std::ranges::all_of(
      ports, [](const Port& port) { return port.batch_axis == 0 && !port.batch_axis_in_doubt; });
}

// A graph that looks across its rows may size a value by the longest, and use it only inside.
bool SplitsIntoRows(const AxisFlow& any_batch, const Trials& trials, const Signature& signature) {
  if (!AllStartWithTheBatch(signature.inputs) || !AllStartWithTheBatch(signature.outputs))
    return false;
  const bool looks_across = std::ranges::any_of(any_batch.inputs, [&](const TracedValue& input) {
    return !input.axes.empty() && input.axes[0] != kNoAxis &&
           any_batch.sets.mixing(input.axes[0]) != Mixing::kNone;
  });
  return trials.ShapesDecide(/*all_values=*/looks_across);
}

}  // namespace

Declarations::Declarations(const Graph& graph) {
  for (const Graph::Input& input : graph.inputs) {
    signature.inputs.push_back(PortOf(graph.values[input.value].name, graph.fact(input.value)));
    signature.inputs.back().default_value = input.default_value;
    axis_names.push_back(input.axis_names);
    axis_names.back().resize(graph.fact(input.value).rank());
  }
  for (const Graph::Output& output : graph.outputs) {
    signature.outputs.push_back(PortOf(output.name, graph.fact(output.value)));
  }
}

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings) {
  Signature signature = declared.signature;
  RAGTIME_RETURN_IF_ERROR(CheckNames(settings, signature));
  MarkUnreadInputs(plan, signature);

  const AxisFlow any_batch = FollowAnyBatch(plan, signature);
  ChooseInputAxes(any_batch, declared.axis_names, settings, signature.inputs);
  for (const Port& port : signature.inputs) RAGTIME_RETURN_IF_ERROR(CheckAxes(port));
  DoubtUnrankedInputs(plan, settings, signature);

  const AxisFlow one_item = FollowOneItem(plan, signature);
  RAGTIME_RETURN_IF_ERROR(TraceOutputs(any_batch, one_item, settings, signature));
  FindSpans(one_item, signature);
  const Trials trials(plan, signature);
  signature.max_length = trials.FindMaxLength();
  RAGTIME_RETURN_IF_ERROR(FindMasks(one_item, trials, declared.axis_names, settings, signature));
  signature.splits_into_rows = SplitsIntoRows(any_batch, trials, signature);
  return signature;
}

}  // namespace ragtime
