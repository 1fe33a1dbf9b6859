#include "engine/model/find_steps.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

std::optional<InputAxis> FindInputAxis(const AxisFlow& flow, AxisId id) {
  for (int input = 0; input < std::ssize(flow.inputs); ++input) {
    const AxisIds& axes = flow.inputs[input].axes;
    for (int axis = 0; axis < std::ssize(axes); ++axis) {
      if (flow.sets.Same(axes[axis], id)) return InputAxis{input, axis};
    }
  }
  return std::nullopt;
}

Steps StepsFinder::OfMask(InputAxis mask) const {
  Steps steps = {.inputs = {mask}};
  AddTiedInputs(steps);
  const auto is_own = [&](InputAxis at) { return at.input == mask.input; };
  // Some exporters look the mask up by computed indices, which hides what it is for.
  const bool is_hidden =
      std::ranges::all_of(steps.inputs, is_own) &&
      std::ranges::none_of(flow_.sets.joins(), [&](const AxisSets::Join& join) {
        return flow_.sets.Same(join.whole, IdOf(mask)) && FindInputAxis(flow_, join.parts.back());
      });
  if (const std::optional<InputAxis> partner = is_hidden ? PartnerByName(mask) : std::nullopt) {
    steps.inputs.push_back(*partner);
  }

  for (const AxisSets::Join& join : flow_.sets.joins()) {
    if (join.parts.size() != 2 || steps.past) continue;
    const std::optional<InputAxis> past = FindInputAxis(flow_, join.parts[0]);
    const std::optional<InputAxis> present = FindInputAxis(flow_, join.parts[1]);
    if (!past || !present || !signature_.inputs[past->input].is_past) continue;
    const bool spans_both = is_hidden ? IsTied(join.parts[1], steps) : IsTied(join.whole, steps);
    if (!spans_both) continue;
    steps.past = past;
    if (!IsTied(join.parts[1], steps)) steps.inputs.push_back(*present);
  }
  return Complete(std::move(steps));
}

absl::StatusOr<Steps> StepsFinder::OfAllSequences() const {
  const std::vector<InputAxis> sequences = SequenceAxes(/*except=*/-1);
  const auto unclear = std::ranges::find(signature_.inputs, true, &Port::ambiguous);
  if (unclear != signature_.inputs.end()) {
    return Invalid("several axes of input {:?} vary, so the setting sequence_axis:{} must name one",
                   unclear->name, unclear->name);
  }
  if (sequences.empty()) return Invalid("no input has a sequence axis");
  Steps steps = {.inputs = {sequences[0]}};
  for (const InputAxis other : absl::MakeSpan(sequences).subspan(1)) {
    if (HaveOneName(other, sequences[0])) steps.inputs.push_back(other);
  }
  steps = Complete(std::move(steps));
  for (const InputAxis other : sequences) {
    if (std::ranges::count(steps.inputs, other) > 0) continue;
    const std::string& name = signature_.inputs[other.input].name;
    return Invalid(
        "the graph does not show that inputs {:?} and {:?} have the same steps. The setting "
        "sequence_axis:{}=none leaves the second one whole",
        signature_.inputs[sequences[0].input].name, name, name);
  }
  return steps;
}

std::optional<InputAxis> StepsFinder::OnlySequence(int except) const {
  const std::vector<InputAxis> sequences = SequenceAxes(except);
  const auto is_first = [&](InputAxis at) { return flow_.sets.Same(IdOf(at), IdOf(sequences[0])); };
  if (sequences.empty() || !std::ranges::all_of(sequences, is_first)) return std::nullopt;
  return sequences[0];
}

std::vector<InputAxis> StepsFinder::SequenceAxes(int except) const {
  std::vector<InputAxis> axes;
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
    const Port& port = signature_.inputs[input];
    if (input == except || !port.sequence_axis || !port.has_rank || port.is_past) continue;
    axes.push_back({input, *port.sequence_axis});
  }
  return axes;
}

bool StepsFinder::HaveOneName(InputAxis a, InputAxis b) const {
  const std::string& name = names_[a.input][a.axis];
  return !name.empty() && name == names_[b.input][b.axis];
}

bool StepsFinder::IsTied(AxisId id, const Steps& steps) const {
  return std::ranges::any_of(steps.inputs,
                             [&](InputAxis at) { return flow_.sets.Same(id, IdOf(at)); });
}

// Hugging Face's names come first, then the file's names for the axes, and then the only choice.
std::optional<InputAxis> StepsFinder::PartnerByName(InputAxis mask) const {
  const Port& own = signature_.inputs[mask.input];
  const std::string prefix = own.name.substr(0, own.name.find("attention_mask"));
  for (const char* kind : {"input_ids", "inputs_embeds", "hidden_states"}) {
    const absl::StatusOr<int> input = signature_.FindInput(prefix + kind);
    if (!input.ok()) continue;
    const Port& partner = signature_.inputs[*input];
    const int axis = partner.sequence_axis.value_or(mask.axis);
    if (axis < std::ssize(partner.shape) && axis != partner.batch_axis)
      return InputAxis{*input, axis};
  }
  for (const InputAxis other : SequenceAxes(mask.input)) {
    if (HaveOneName(other, mask)) return other;
  }
  return OnlySequence(mask.input);
}

void StepsFinder::AddTiedInputs(Steps& steps) const {
  for (int input = 0; input < std::ssize(flow_.inputs); ++input) {
    for (int axis = 0; axis < flow_.inputs[input].fact.rank(); ++axis) {
      const InputAxis at = {input, axis};
      if (std::ranges::count(steps.inputs, at) == 0 && IsTied(IdOf(at), steps)) {
        steps.inputs.push_back(at);
      }
    }
  }
}

// A convolution or a plugin hides a tie from the symbols. It shows all the same, in that the shape
// rules refuse an input of another length.
void StepsFinder::AddInputsThatMustMatch(Steps& steps) const {
  const int64_t longer = trials_.UsualLength();
  const int64_t shorter = longer / 2;
  std::vector<InputAxis> others = SequenceAxes(/*except=*/-1);
  std::erase_if(others, [&](InputAxis at) { return IsTied(IdOf(at), steps); });
  if (others.empty() || trials_.Run(steps.inputs, shorter, longer)) return;
  if (!trials_.Run({}, shorter, shorter)) return;
  for (const InputAxis other : others) {
    Steps group = {.inputs = {other}};
    AddTiedInputs(group);
    if (!trials_.Run(group.inputs, longer, shorter)) steps.inputs.push_back(other);
  }
  AddTiedInputs(steps);
}

void StepsFinder::AddOutputs(Steps& steps) const {
  // Symbols lose track of a length that is padded and then cut again, so this tries numbers too.
  const int64_t longer = trials_.UsualLength();
  std::vector<std::pair<int64_t, std::vector<Fact>>> tried;
  const InputAxis own = steps.inputs[0];
  const int64_t fixed_length = signature_.inputs[own.input].shape[own.axis];
  for (const int64_t length : {longer, longer - 1, longer / 2}) {
    if (fixed_length != Port::kDynamic) break;
    if (auto outputs = trials_.Run(steps.inputs, length, longer))
      tried.emplace_back(length, *outputs);
  }

  for (int output = 0; output < std::ssize(signature_.outputs); ++output) {
    const Port& port = signature_.outputs[output];
    const AxisIds& axes = flow_.outputs[output].axes;
    for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
      if (axis == port.batch_axis) continue;
      const AxisId id = axis < std::ssize(axes) ? axes[axis] : kNoAxis;
      const auto is_as_long = [&](const auto& trial) {
        const Dims& shape = trial.second[output].shape;
        return shape.size() == port.shape.size() && shape[axis] == trial.first;
      };
      const auto ends_with_the_steps = [&](const AxisSets::Join& join) {
        return flow_.sets.Same(join.whole, id) && IsTied(join.parts.back(), steps);
      };
      const bool is_another_inputs = !IsTied(id, steps) && FindInputAxis(flow_, id);
      // Only a setting gives an output a sequence axis of a fixed size.
      const bool is_said_to_be = axis == port.sequence_axis && !is_another_inputs &&
                                 fixed_length != Port::kDynamic && port.shape[axis] == fixed_length;
      if (IsTied(id, steps) || is_said_to_be ||
          (tried.size() > 1 && std::ranges::all_of(tried, is_as_long))) {
        steps.outputs.push_back({output, axis, /*is_whole=*/!steps.past});
      } else if (std::ranges::any_of(flow_.sets.joins(), ends_with_the_steps)) {
        steps.outputs.push_back({output, axis, /*is_whole=*/false});
      } else if (axis == port.sequence_axis && !is_another_inputs) {
        steps.unaligned_outputs.push_back(output);
      }
    }
  }
}

Steps::Cutting StepsFinder::CuttingOf(const Steps& steps) const {
  for (const InputAxis at : steps.inputs) {
    if (signature_.inputs[at.input].shape[at.axis] != Port::kDynamic) return Steps::kNever;
  }
  for (const int64_t length : {1, 2, 7}) {
    const int64_t most = trials_.UsualLength();
    if (!trials_.Run(steps.inputs, std::min(length, most), most)) return Steps::kIfShapesAllow;
  }
  return Steps::kAlways;
}

Steps StepsFinder::Complete(Steps steps) const {
  AddTiedInputs(steps);
  AddInputsThatMustMatch(steps);
  AddOutputs(steps);
  steps.cutting = CuttingOf(steps);
  return steps;
}

}  // namespace ragtime
