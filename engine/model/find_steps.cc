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

namespace {

// Nothing if the size of a part is neither fixed nor an input's.
std::optional<SizeSum> SumOf(const AxisFlow& flow, const AxisSets::Join& join) {
  SizeSum sum;
  for (size_t i = 0; i < join.parts.size(); ++i) {
    if (flow.sets.Same(join.parts[i], join.whole)) return std::nullopt;
    if (const std::optional<InputAxis> part = FindInputAxis(flow, join.parts[i])) {
      sum.parts.push_back(*part);
    } else if (join.sizes[i].is_number()) {
      sum.fixed += join.sizes[i].number();
    } else {
      return std::nullopt;
    }
  }
  return sum;
}

// In Hugging Face's models, an encoder's mask is not for the decoder's inputs, nor the reverse.
bool MayBeFor(const std::string& mask, const std::string& input) {
  if (mask.starts_with("encoder_")) return input.starts_with("encoder_");
  if (mask.starts_with("decoder_")) return !input.starts_with("encoder_");
  return !input.starts_with("decoder_");
}

}  // namespace

void FindSpans(const AxisFlow& flow, Signature& signature) {
  for (const AxisSets::Join& join : flow.sets.joins()) {
    const bool is_spanned = FindInputAxis(flow, join.whole).has_value();
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      TensorSpec& spec = signature.inputs[i];
      if (!spec.sequence_axis || !spec.has_rank) continue;
      const AxisId own = flow.inputs[i].axes[*spec.sequence_axis];
      if (!spec.spans && flow.sets.Same(own, join.whole)) spec.spans = SumOf(flow, join);
      const auto is_own = [&](AxisId part) { return flow.sets.Same(own, part); };
      const bool comes_first =
          std::ranges::any_of(join.parts, is_own) && !is_own(join.parts.back());
      const bool is_called_a_cache = spec.name.find("past") != std::string::npos ||
                                     spec.name.find("cache") != std::string::npos;
      spec.is_past |= comes_first && (is_spanned || is_called_a_cache);
    }
  }
}

Steps StepsFinder::OfMask(InputAxis mask) const {
  const TensorSpec& spec = signature_.inputs[mask.input];
  Steps steps = {.inputs = {mask}, .span = spec.spans};
  AddTiedInputs(steps);
  bool is_joined = false;
  for (const AxisSets::Join& join : flow_.sets.joins()) {
    if (!flow_.sets.Same(join.whole, IdOf(mask))) continue;
    is_joined |= std::ranges::any_of(
        join.parts, [&](AxisId part) { return FindInputAxis(flow_, part).has_value(); });
    const std::optional<InputAxis> last = FindInputAxis(flow_, join.parts.back());
    if (!last || IsTied(join.parts.back(), steps)) continue;
    steps.inputs.push_back(*last);
    if (!steps.span) steps.span = SumOf(flow_, join);  // A mask of fixed length has no `spans`.
  }
  // Some exporters look the mask up by computed indices, which hides what it is for.
  const auto is_own = [&](InputAxis at) { return at.input == mask.input; };
  const bool is_hidden = !is_joined && std::ranges::all_of(steps.inputs, is_own);
  if (const std::optional<InputAxis> partner = is_hidden ? PartnerByName(mask) : std::nullopt) {
    steps.inputs.push_back(*partner);
  }
  if (!steps.span && (is_hidden || is_joined)) steps.span = SpanOverCache(steps);
  return Complete(std::move(steps));
}

// A mask is taken to cover the cache that the graph joins to its steps.
std::optional<SizeSum> StepsFinder::SpanOverCache(const Steps& steps) const {
  if (steps.inputs.size() < 2) return std::nullopt;
  for (const AxisSets::Join& join : flow_.sets.joins()) {
    if (join.parts.size() != 2 || !IsTied(join.parts[1], steps)) continue;
    const std::optional<InputAxis> past = FindInputAxis(flow_, join.parts[0]);
    if (past && signature_.inputs[past->input].is_past) return SizeSum{{*past, steps.inputs[1]}};
  }
  return std::nullopt;
}

absl::StatusOr<Steps> StepsFinder::OfAllSequences() const {
  const std::vector<InputAxis> sequences = SequenceAxes(/*except=*/-1);
  const auto unclear = std::ranges::find(signature_.inputs, true, &TensorSpec::ambiguous);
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
    const TensorSpec& spec = signature_.inputs[input];
    if (input == except || !spec.sequence_axis || !spec.has_rank || spec.is_past) continue;
    axes.push_back({input, *spec.sequence_axis});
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
  const TensorSpec& own = signature_.inputs[mask.input];
  const std::string prefix = own.name.substr(0, own.name.find("attention_mask"));
  for (const char* kind : {"input_ids", "inputs_embeds", "hidden_states"}) {
    const absl::StatusOr<int> input = signature_.FindInput(prefix + kind);
    if (!input.ok()) continue;
    const TensorSpec& partner = signature_.inputs[*input];
    const int axis = partner.sequence_axis.value_or(mask.axis);
    if (axis < std::ssize(partner.shape) && axis != partner.batch_axis)
      return InputAxis{*input, axis};
  }
  const auto may_be_for = [&](InputAxis at) {
    return MayBeFor(own.name, signature_.inputs[at.input].name);
  };
  for (const InputAxis other : SequenceAxes(mask.input)) {
    if (HaveOneName(other, mask) && may_be_for(other)) return other;
  }
  if (const std::optional<InputAxis> only = OnlySequence(mask.input)) {
    return may_be_for(*only) ? only : std::nullopt;
  }
  // A model of fixed length has no sequence axes to choose from.
  if (signature_.inputs.size() != 2 || own.shape[mask.axis] == TensorSpec::kDynamic)
    return std::nullopt;
  const InputAxis other = {1 - mask.input, mask.axis};
  const Shape& shape = signature_.inputs[other.input].shape;
  const bool starts_alike = shape.size() >= own.shape.size() &&
                            std::equal(own.shape.begin(), own.shape.end(), shape.begin());
  return starts_alike && may_be_for(other) ? std::optional(other) : std::nullopt;
}

void StepsFinder::AddTiedInputs(Steps& steps) const {
  for (int input = 0; input < std::ssize(flow_.inputs); ++input) {
    for (int axis = 0; axis < flow_.inputs[input].info.rank(); ++axis) {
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
  // Those cannot tell steps from steps in reverse order.
  const int64_t longer = trials_.UsualLength();
  std::vector<std::pair<int64_t, std::vector<ValueInfo>>> tried;
  const InputAxis own = steps.inputs[0];
  const int64_t fixed_length = signature_.inputs[own.input].shape[own.axis];
  for (const int64_t length : {longer, longer - 1, longer / 2}) {
    if (fixed_length != TensorSpec::kDynamic || flow_.reverses) break;
    if (auto outputs = trials_.Run(steps.inputs, length, longer))
      tried.emplace_back(length, *outputs);
  }

  for (int output = 0; output < std::ssize(signature_.outputs); ++output) {
    const TensorSpec& spec = signature_.outputs[output];
    const AxisIds& axes = flow_.outputs[output].axes;
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (axis == spec.batch_axis) continue;
      const AxisId id = axis < std::ssize(axes) ? axes[axis] : kNoAxis;
      const auto is_as_long = [&](const auto& trial) {
        const Dims& shape = trial.second[output].shape;
        return shape.size() == spec.shape.size() && shape[axis] == trial.first;
      };
      const auto ends_with_the_steps = [&](const AxisSets::Join& join) {
        return flow_.sets.Same(join.whole, id) && IsTied(join.parts.back(), steps);
      };
      const bool is_spanned = steps.span && IsTied(id, {.inputs = steps.span->parts});
      const bool is_another_inputs = !IsTied(id, steps) && !is_spanned && FindInputAxis(flow_, id);
      // Only a setting gives an output a sequence axis of a fixed size.
      const bool is_said_to_be = axis == spec.sequence_axis && !is_another_inputs &&
                                 fixed_length != TensorSpec::kDynamic &&
                                 spec.shape[axis] == fixed_length;
      if (IsTied(id, steps) || is_said_to_be ||
          (tried.size() > 1 && std::ranges::all_of(tried, is_as_long))) {
        steps.outputs.push_back({output, axis, /*is_whole=*/!steps.span});
      } else if (std::ranges::any_of(flow_.sets.joins(), ends_with_the_steps)) {
        steps.outputs.push_back({output, axis, /*is_whole=*/false});
      } else if (axis == spec.sequence_axis && !is_another_inputs) {
        steps.unaligned_outputs.push_back(output);
      }
    }
  }
}

Steps::Cutting StepsFinder::CuttingOf(const Steps& steps) const {
  // The mask spans the steps of others, and the last of those are the model's own.
  if (steps.span && steps.inputs.size() == 1) return Steps::kNever;
  for (const InputAxis at : steps.inputs) {
    if (signature_.inputs[at.input].shape[at.axis] != TensorSpec::kDynamic) return Steps::kNever;
  }
  for (const int64_t length : {1, 2, 7}) {
    if (!trials_.Run(steps.inputs, length, trials_.UsualLength())) return Steps::kIfShapesAllow;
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
