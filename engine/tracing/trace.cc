// An ONNX file does not say which axis is the batch and which is the sequence, so Ragtime works
// that out. It walks through the plan twice, on shapes alone:
//
// - `any_batch` has a symbol for every dynamic axis. It shows along which axes the graph mixes
//   values, which is the evidence for choosing the inputs' axes.
// - `one_item` has a batch of one, as an item does when it runs. It shows which of the outputs'
//   sizes follow the sequence's length, and what the graph does with a mask.
//
// Where symbols lose track of a size, Trials runs the shape rules on actual lengths.

#include "engine/tracing/trace.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tracing/find_masks.h"
#include "engine/tracing/find_sequence_axes.h"
#include "engine/tracing/output_axes.h"
#include "engine/tracing/trials.h"

namespace ragtime {
namespace {

TensorSpec SpecOf(std::string name, const ValueInfo& info) {
  TensorSpec spec = {.name = std::move(name), .dtype = info.dtype, .has_rank = info.has_rank};
  for (const Dim& size : info.shape) {
    spec.shape.push_back(size.is_number() ? size.number() : TensorSpec::kDynamic);
  }
  return spec;
}

// For each value of the plan, returns whether anything reads its elements, and not only its shape.
std::vector<bool> FindReadValues(const Plan& plan) {
  std::vector<bool> is_read(plan.value_count());
  for (const ValueId id : plan.outputs()) is_read[id] = true;
  for (const Plan::Step& step : plan.steps()) {
    for (const ValueId id : step.inputs) {
      if (id != kNoValue && step.op != "Shape") is_read[id] = true;
    }
  }
  return is_read;
}

Signature SignatureWithoutAxes(const Declarations& declared, const Plan& plan) {
  const std::vector<bool> is_read = FindReadValues(plan);
  Signature signature;
  for (size_t i = 0; i < plan.inputs().size(); ++i) {
    const ValueId id = plan.inputs()[i];
    TensorSpec spec = SpecOf(plan.name(id), plan.info(id));
    spec.is_read = is_read[id];
    spec.default_value = declared.input_defaults[i];
    signature.inputs.push_back(std::move(spec));
  }
  for (size_t i = 0; i < plan.outputs().size(); ++i) {
    signature.outputs.push_back(SpecOf(declared.output_names[i], plan.info(plan.outputs()[i])));
  }
  return signature;
}

absl::Status CheckNamesInSettings(const Settings& settings, const Signature& signature) {
  for (const auto* setting : {&settings.batch_axes, &settings.sequence_axes}) {
    for (const auto& [name, axis] : *setting) {
      if (!signature.FindInput(name).ok() && !signature.FindOutput(name).ok()) {
        return Invalid("a setting names {:?}, which is no input or output", name);
      }
    }
  }
  return absl::OkStatus();
}

// Refuses a choice of axes, such as a setting may make, that does not fit a tensor's shape.
absl::Status CheckAxes(const TensorSpec& spec) {
  for (const std::optional<int>& axis : {spec.batch_axis, spec.sequence_axis}) {
    if (axis && spec.has_rank && *axis >= std::ssize(spec.shape)) {
      return Invalid("{:?} has shape {}, and so no axis {}", spec.name, ToString(spec.shape),
                     *axis);
    }
  }
  if (!spec.batch_axis) return absl::OkStatus();
  const int64_t size = spec.has_rank ? spec.shape[*spec.batch_axis] : TensorSpec::kDynamic;
  const bool takes_batch_of_one = size == 1 || size == TensorSpec::kDynamic;
  if (spec.batch_axis == spec.sequence_axis || !takes_batch_of_one) {
    return Invalid("axis {} of {:?}, which has shape {}, cannot be its batch axis",
                   *spec.batch_axis, spec.name, ToString(spec.shape));
  }
  return absl::OkStatus();
}

// This walk needs no choice of axes.
AxisFlow FollowAnyBatch(const Plan& plan, const Signature& signature) {
  Symbols symbols;
  const auto new_symbol = [&](InputAxis) { return symbols.Fresh(Dim::kOtherAxis); };
  std::vector<ValueInfo> inputs = InputInfos(signature, new_symbol);
  return FollowAxes(plan, std::move(inputs), symbols, Probing::kOff);
}

// This walk needs the inputs' axes. It flags the symbols of their sequence axes, so that each size
// that is computed from one has the flag too.
AxisFlow FollowOneItem(const Plan& plan, const Signature& signature) {
  Symbols symbols;
  std::vector<ValueInfo> inputs = InputInfos(signature, [&](InputAxis at) -> Dim {
    const TensorSpec& spec = signature.inputs[at.input];
    if (at.axis == spec.batch_axis) return 1;
    const bool may_be_sequence = at.axis == spec.sequence_axis || spec.ambiguous;
    return symbols.Fresh(may_be_sequence ? Dim::kSequence : Dim::kOtherAxis);
  });
  return FollowAxes(plan, std::move(inputs), symbols, Probing::kOn);
}

// Returns a copy of the signature's inputs, in which those of unknown rank have `rank` dynamic
// axes.
Signature AssumeRank(const Signature& signature, int rank) {
  Signature assumed;
  assumed.inputs = signature.inputs;
  for (TensorSpec& spec : assumed.inputs) {
    if (spec.has_rank) continue;
    spec.has_rank = true;
    spec.shape.assign(rank, TensorSpec::kDynamic);
  }
  return assumed;
}

// An input of unknown rank is assumed to have its batch axis first. This tries the common ranks,
// and marks that guess as in doubt if the graph mixes values along the first axis at any of them.
void ReviewUnrankedInputs(const Plan& plan, const Settings& settings, Signature& signature) {
  if (settings.batch_axis || std::ranges::all_of(signature.inputs, &TensorSpec::has_rank)) return;
  for (const int rank : {2, 3, 4}) {
    const AxisFlow flow = FollowAnyBatch(plan, AssumeRank(signature, rank));
    if (!flow.shapes_fit) continue;
    const auto is_mixed = [&](AxisId axis) { return flow.sets.mixing(axis) > Mixing::kUnknown; };
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      TensorSpec& spec = signature.inputs[i];
      if (spec.has_rank || settings.batch_axes.contains(spec.name)) continue;
      const AxisIds& axes = flow.inputs[i].axes;
      // If every axis is mixed, the rank may just be too low: an operator along the last axes then
      // reaches the first one as well.
      if (is_mixed(axes[0]) && !std::ranges::all_of(axes, is_mixed))
        spec.batch_axis_in_doubt = true;
    }
  }
}

bool AllHaveBatchFirst(const std::vector<TensorSpec>& specs) {
  return std::ranges::all_of(specs, [](const TensorSpec& spec) {
    return spec.batch_axis == 0 && !spec.batch_axis_in_doubt;
  });
}

// Returns whether each row of a batch can run as an item of its own.
bool SplitsIntoRows(const AxisFlow& any_batch, const Trials& trials, const Signature& signature) {
  if (!AllHaveBatchFirst(signature.inputs) || !AllHaveBatchFirst(signature.outputs)) return false;
  const bool may_mix_rows = std::ranges::any_of(any_batch.inputs, [&](const TracedValue& input) {
    return !input.axes.empty() && input.axes[0] != kNoAxis &&
           any_batch.sets.mixing(input.axes[0]) != Mixing::kNone;
  });
  // Such a graph may size an inner value by the longest row, which the outputs' shapes would not
  // show.
  return trials.ShapesFollowFromInputShapes(/*all_values=*/may_mix_rows);
}

}  // namespace

Declarations::Declarations(const Graph& graph) {
  for (const Graph::Input& input : graph.inputs) {
    axis_names.push_back(input.axis_names);
    axis_names.back().resize(graph.info(input.value).rank());
    input_defaults.push_back(input.default_value);
  }
  for (const Graph::Output& output : graph.outputs) output_names.push_back(output.name);
}

absl::StatusOr<Signature> TraceSignature(const Declarations& declared, const Plan& plan,
                                         const Settings& settings) {
  Signature signature = SignatureWithoutAxes(declared, plan);
  RAGTIME_RETURN_IF_ERROR(CheckNamesInSettings(settings, signature));

  // 1. Choose the inputs' axes.
  const AxisFlow any_batch = FollowAnyBatch(plan, signature);
  ChooseInputAxes(any_batch, declared.axis_names, settings, signature.inputs);
  for (const TensorSpec& spec : signature.inputs) RAGTIME_RETURN_IF_ERROR(CheckAxes(spec));
  ReviewUnrankedInputs(plan, settings, signature);

  // 2. Choose the outputs' axes.
  const AxisFlow one_item = FollowOneItem(plan, signature);
  ChooseOutputAxes(any_batch, one_item, settings, signature);
  for (const TensorSpec& spec : signature.outputs) RAGTIME_RETURN_IF_ERROR(CheckAxes(spec));

  // 3. Find a decoder's caches, the longest sequence that the model takes, and the masks.
  FindSpans(one_item, signature);
  const Trials trials(plan, signature);
  signature.max_length = trials.FindMaxLength();
  RAGTIME_RETURN_IF_ERROR(FindMasks(one_item, trials, declared.axis_names, settings, signature));

  signature.splits_into_rows = SplitsIntoRows(any_batch, trials, signature);
  return signature;
}

}  // namespace ragtime
