#include "engine/model/trace.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/find_masks.h"
#include "engine/model/find_steps.h"
#include "engine/model/trials.h"

namespace ragtime {
namespace {

TensorSpec SpecOf(std::string name, const ValueInfo& info) {
  TensorSpec spec = {.name = std::move(name), .dtype = info.dtype, .has_rank = info.has_rank};
  for (const Dim& size : info.shape) {
    spec.shape.push_back(size.is_number() ? size.number() : TensorSpec::kDynamic);
  }
  return spec;
}

// Follows a batch of any size. It needs no choice of axes, and is the evidence for one.
AxisFlow FollowAnyBatch(const Plan& plan, const Signature& signature) {
  Symbols symbols;
  const auto open = [&](InputAxis) { return symbols.Fresh(Dim::kOtherAxis); };
  std::vector<ValueInfo> inputs = InputInfos(signature, open);
  return FollowAxes(plan, std::move(inputs), symbols);
}

// Follows a batch of one, as an item is. The sizes tell what they vary with.
AxisFlow FollowOneItem(const Plan& plan, const Signature& signature) {
  Symbols symbols;
  std::vector<ValueInfo> inputs = InputInfos(signature, [&](InputAxis at) -> Dim {
    const TensorSpec& spec = signature.inputs[at.input];
    if (at.axis == spec.batch_axis) return 1;
    const bool is_sequence = at.axis == spec.sequence_axis || spec.ambiguous;
    return symbols.Fresh(is_sequence ? Dim::kSequence : Dim::kOtherAxis);
  });
  return FollowAxes(plan, std::move(inputs), symbols);
}

// An input whose rank the file leaves open has its batch first, unless the graph would mix values
// along that axis at one of the usual ranks.
void DoubtUnrankedInputs(const Plan& plan, const Settings& settings, Signature& signature) {
  if (settings.batch_axis || std::ranges::all_of(signature.inputs, &TensorSpec::has_rank)) return;
  for (const int rank : {2, 3, 4}) {
    Signature ranked;
    ranked.inputs = signature.inputs;
    for (TensorSpec& spec : ranked.inputs) {
      if (!std::exchange(spec.has_rank, true)) spec.shape.assign(rank, TensorSpec::kDynamic);
    }
    const AxisFlow flow = FollowAnyBatch(plan, ranked);
    for (size_t i = 0; flow.shapes_fit && i < signature.inputs.size(); ++i) {
      TensorSpec& spec = signature.inputs[i];
      if (spec.has_rank || settings.batch_axes.contains(spec.name)) continue;
      const AxisIds& axes = flow.inputs[i].axes;
      // At too low a rank, an operator along the last axes reaches the first as well.
      const auto is_mixed = [&](AxisId axis) { return flow.sets.mixing(axis) > Mixing::kUnknown; };
      spec.batch_axis_in_doubt |= is_mixed(axes[0]) && !std::ranges::all_of(axes, is_mixed);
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
                                  const ValueInfo& one) {
  const TracedValue& any = any_batch.outputs[output];
  const auto is_an_inputs_batch = [&](int axis) {
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      const TensorSpec& input = signature.inputs[i];
      if (!input.batch_axis || !input.has_rank) continue;
      if (any_batch.sets.Same(any.axes[axis], any_batch.inputs[i].axes[*input.batch_axis]))
        return true;
    }
    return false;
  };
  const int rank = any.info.rank() == one.rank() ? one.rank() : 0;
  for (int axis = 0; axis < rank; ++axis) {
    if (one.shape[axis] == 1 && is_an_inputs_batch(axis)) return axis;
  }
  // Either walk may have lost track of the axis, so one of the two signs must do.
  for (int axis = 0; axis < rank; ++axis) {
    if (one.shape[axis] == 1 && !any.info.shape[axis].is_number()) return axis;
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
void TraceSequenceAxis(const ValueInfo& one, DimSpan doubtful, TensorSpec& spec) {
  for (const int wanted : {int{Dim::kSequence}, int{Dim::kData}}) {
    for (int axis = 0; axis < one.rank(); ++axis) {
      if (axis == spec.batch_axis || (one.shape[axis].sources() & wanted) == 0) continue;
      if (!spec.sequence_axis) spec.sequence_axis = axis;
      spec.ambiguous |= one.shape[axis] != one.shape[*spec.sequence_axis];
    }
    if (spec.sequence_axis) break;
  }
  spec.ambiguous |= !one.has_rank;
  // An input's axis that comes through untouched is no surer a sequence than it was there.
  spec.ambiguous |=
      spec.sequence_axis && std::ranges::count(doubtful, one.shape[*spec.sequence_axis]) > 0;
  if (spec.ambiguous) spec.sequence_axis.reset();
}

// The axis of a slice such as x[:, -1:], which has one step, or none for an empty sequence.
std::optional<int> SingleStepAxis(const Shape& shape, std::optional<int> batch_axis,
                                  const ValueInfo& any) {
  for (int axis = 0; axis < std::ssize(shape) && axis < any.rank(); ++axis) {
    const bool is_open = shape[axis] == TensorSpec::kDynamic && axis != batch_axis;
    if (is_open && any.shape[axis] == 1) return axis;
  }
  return std::nullopt;
}

absl::Status CheckAxes(const TensorSpec& spec) {
  for (const std::optional<int>& axis : {spec.batch_axis, spec.sequence_axis}) {
    if (axis && spec.has_rank && *axis >= std::ssize(spec.shape)) {
      return Invalid("{:?} has shape {}, and so no axis {}", spec.name, ToString(spec.shape),
                     *axis);
    }
  }
  if (!spec.batch_axis) return absl::OkStatus();
  if (spec.batch_axis == spec.sequence_axis ||
      (spec.has_rank && std::abs(spec.shape[*spec.batch_axis]) != 1)) {
    return Invalid("axis {} of {:?}, which has shape {}, cannot be its batch axis",
                   *spec.batch_axis, spec.name, ToString(spec.shape));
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
    const TensorSpec& spec = signature.inputs[i];
    if (spec.sequence_axis && spec.has_rank)
      lengths.push_back(one_item.inputs[i].info.shape[*spec.sequence_axis]);
  }
  Dims doubtful;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    for (const Dim& size : one_item.inputs[i].info.shape) {
      if (signature.inputs[i].ambiguous && std::ranges::count(lengths, size) == 0)
        doubtful.push_back(size);
    }
  }
  return doubtful;
}

absl::Status TraceOutputs(const AxisFlow& any_batch, const AxisFlow& one_item,
                          const Settings& settings, Signature& signature) {
  const Dims doubtful = DoubtfulSizes(one_item, signature);
  const bool batched = std::ranges::any_of(
      signature.inputs, [](const TensorSpec& p) { return p.batch_axis.has_value(); });
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    TensorSpec& spec = signature.outputs[i];
    const ValueInfo& one = one_item.outputs[i].info;
    const Shape declared = spec.shape;
    if (!spec.has_rank && one.has_rank) {
      spec.has_rank = true;
      spec.shape.assign(one.rank(), TensorSpec::kDynamic);
    }
    if (batched) spec.batch_axis = TraceBatchAxis(any_batch, signature, i, one);
    ApplySetting(settings.batch_axes, spec, spec.batch_axis);
    if (!ApplySetting(settings.sequence_axes, spec, spec.sequence_axis)) {
      TraceSequenceAxis(one, doubtful, spec);
      if (!spec.sequence_axis && !spec.ambiguous) {
        spec.sequence_axis = SingleStepAxis(declared, spec.batch_axis, any_batch.outputs[i].info);
      }
    }
    RAGTIME_RETURN_IF_ERROR(CheckAxes(spec));
  }
  return absl::OkStatus();
}

bool AllStartWithTheBatch(const std::vector<TensorSpec>& specs) {
  return std::ranges::all_of(specs, [](const TensorSpec& spec) {
    return spec.batch_axis == 0 && !spec.batch_axis_in_doubt;
  });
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
    signature.inputs.push_back(SpecOf(graph.values[input.value].name, graph.info(input.value)));
    signature.inputs.back().default_value = input.default_value;
    axis_names.push_back(input.axis_names);
    axis_names.back().resize(graph.info(input.value).rank());
  }
  for (const Graph::Output& output : graph.outputs) {
    signature.outputs.push_back(SpecOf(output.name, graph.info(output.value)));
  }
}

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings) {
  Signature signature = declared.signature;
  RAGTIME_RETURN_IF_ERROR(CheckNames(settings, signature));
  MarkUnreadInputs(plan, signature);

  const AxisFlow any_batch = FollowAnyBatch(plan, signature);
  ChooseInputAxes(any_batch, declared.axis_names, settings, signature.inputs);
  for (const TensorSpec& spec : signature.inputs) RAGTIME_RETURN_IF_ERROR(CheckAxes(spec));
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
