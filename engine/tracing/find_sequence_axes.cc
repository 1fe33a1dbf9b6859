#include "engine/tracing/find_sequence_axes.h"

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

// Returns the size of a concatenated axis as a sum, or nullopt if the size of some part is neither
// fixed nor that of an input's axis.
std::optional<SizeSum> SumOf(const AxisFlow& flow, const AxisSets::Concatenation& concatenation) {
  SizeSum sum;
  for (size_t i = 0; i < concatenation.parts.size(); ++i) {
    if (flow.sets.Same(concatenation.parts[i], concatenation.whole)) return std::nullopt;
    if (const std::optional<InputAxis> part = FindInputAxis(flow, concatenation.parts[i])) {
      sum.parts.push_back(*part);
    } else if (concatenation.sizes[i].is_number()) {
      sum.fixed += concatenation.sizes[i].number();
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
  for (const AxisSets::Concatenation& concatenation : flow.sets.concatenations()) {
    const bool is_spanned = FindInputAxis(flow, concatenation.whole).has_value();
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      TensorSpec& spec = signature.inputs[i];
      if (!spec.sequence_axis || !spec.has_rank) continue;
      const AxisId own = flow.inputs[i].axes[*spec.sequence_axis];
      if (!spec.spans && flow.sets.Same(own, concatenation.whole))
        spec.spans = SumOf(flow, concatenation);
      const auto is_own = [&](AxisId part) { return flow.sets.Same(own, part); };
      const bool comes_first =
          std::ranges::any_of(concatenation.parts, is_own) && !is_own(concatenation.parts.back());
      const bool is_called_a_cache = spec.name.find("past") != std::string::npos ||
                                     spec.name.find("cache") != std::string::npos;
      spec.is_past |= comes_first && (is_spanned || is_called_a_cache);
    }
  }
}

SequenceAxes SequenceAxesFinder::OfMask(InputAxis mask) const {
  const TensorSpec& spec = signature_.inputs[mask.input];
  SequenceAxes axes = {.inputs = {mask}, .span = spec.spans};
  AddTiedInputs(axes);
  bool is_concatenated = false;
  for (const AxisSets::Concatenation& concatenation : flow_.sets.concatenations()) {
    if (!flow_.sets.Same(concatenation.whole, IdOf(mask))) continue;
    is_concatenated |= std::ranges::any_of(
        concatenation.parts, [&](AxisId part) { return FindInputAxis(flow_, part).has_value(); });
    const std::optional<InputAxis> last = FindInputAxis(flow_, concatenation.parts.back());
    if (!last || IsTied(concatenation.parts.back(), axes)) continue;
    axes.inputs.push_back(*last);
    if (!axes.span)
      axes.span = SumOf(flow_, concatenation);  // A mask of fixed length has no `spans`.
  }
  // Some exporters look the mask up by computed indices, which hides what it is for.
  const auto is_own = [&](InputAxis at) { return at.input == mask.input; };
  const bool is_hidden = !is_concatenated && std::ranges::all_of(axes.inputs, is_own);
  if (const std::optional<InputAxis> partner = is_hidden ? PartnerByName(mask) : std::nullopt) {
    axes.inputs.push_back(*partner);
  }
  if (!axes.span && (is_hidden || is_concatenated)) axes.span = SpanOverCache(axes);
  return AddRelatedAxes(std::move(axes));
}

// If the graph concatenates a cache with the mask's sequence, the mask is assumed to cover both.
std::optional<SizeSum> SequenceAxesFinder::SpanOverCache(const SequenceAxes& axes) const {
  if (axes.inputs.size() < 2) return std::nullopt;
  for (const AxisSets::Concatenation& concatenation : flow_.sets.concatenations()) {
    if (concatenation.parts.size() != 2 || !IsTied(concatenation.parts[1], axes)) continue;
    const std::optional<InputAxis> past = FindInputAxis(flow_, concatenation.parts[0]);
    if (past && signature_.inputs[past->input].is_past) return SizeSum{{*past, axes.inputs[1]}};
  }
  return std::nullopt;
}

absl::StatusOr<SequenceAxes> SequenceAxesFinder::OfAllSequences() const {
  const std::vector<InputAxis> sequences = InputSequenceAxes(/*except=*/-1);
  const auto unclear = std::ranges::find(signature_.inputs, true, &TensorSpec::ambiguous);
  if (unclear != signature_.inputs.end()) {
    return Invalid("several axes of input {:?} vary, so the setting sequence_axis:{} must name one",
                   unclear->name, unclear->name);
  }
  if (sequences.empty()) return Invalid("no input has a sequence axis");
  SequenceAxes axes = {.inputs = {sequences[0]}};
  for (const InputAxis other : absl::MakeSpan(sequences).subspan(1)) {
    if (HaveSameName(other, sequences[0])) axes.inputs.push_back(other);
  }
  axes = AddRelatedAxes(std::move(axes));
  for (const InputAxis other : sequences) {
    if (std::ranges::count(axes.inputs, other) > 0) continue;
    const std::string& name = signature_.inputs[other.input].name;
    return Invalid(
        "the graph does not show that inputs {:?} and {:?} have the same steps. The setting "
        "sequence_axis:{}=none leaves the second one whole",
        signature_.inputs[sequences[0].input].name, name, name);
  }
  return axes;
}

std::optional<InputAxis> SequenceAxesFinder::OnlySequence(int except) const {
  const std::vector<InputAxis> sequences = InputSequenceAxes(except);
  const auto is_first = [&](InputAxis at) { return flow_.sets.Same(IdOf(at), IdOf(sequences[0])); };
  if (sequences.empty() || !std::ranges::all_of(sequences, is_first)) return std::nullopt;
  return sequences[0];
}

std::vector<InputAxis> SequenceAxesFinder::InputSequenceAxes(int except) const {
  std::vector<InputAxis> axes;
  for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
    const TensorSpec& spec = signature_.inputs[input];
    if (input == except || !spec.sequence_axis || !spec.has_rank || spec.is_past) continue;
    axes.push_back({input, *spec.sequence_axis});
  }
  return axes;
}

bool SequenceAxesFinder::HaveSameName(InputAxis a, InputAxis b) const {
  const std::string& name = names_[a.input][a.axis];
  return !name.empty() && name == names_[b.input][b.axis];
}

bool SequenceAxesFinder::IsTied(AxisId id, const SequenceAxes& axes) const {
  return std::ranges::any_of(axes.inputs,
                             [&](InputAxis at) { return flow_.sets.Same(id, IdOf(at)); });
}

// Finds the input that a mask belongs to, where the graph does not show it. It tries Hugging Face's
// names for inputs, then the file's names for axes, and then whether only one input could be meant.
std::optional<InputAxis> SequenceAxesFinder::PartnerByName(InputAxis mask) const {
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
  for (const InputAxis other : InputSequenceAxes(mask.input)) {
    if (HaveSameName(other, mask) && may_be_for(other)) return other;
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

void SequenceAxesFinder::AddTiedInputs(SequenceAxes& axes) const {
  for (int input = 0; input < std::ssize(flow_.inputs); ++input) {
    for (int axis = 0; axis < flow_.inputs[input].info.rank(); ++axis) {
      const InputAxis at = {input, axis};
      if (std::ranges::count(axes.inputs, at) == 0 && IsTied(IdOf(at), axes)) {
        axes.inputs.push_back(at);
      }
    }
  }
}

// A convolution or a plugin can hide a tie from the symbolic walk. The tie still shows when the two
// inputs are given different lengths, because a shape rule then fails.
void SequenceAxesFinder::AddInputsThatMustMatch(SequenceAxes& axes) const {
  const int64_t longer = trials_.TypicalLength();
  const int64_t shorter = longer / 2;
  std::vector<InputAxis> others = InputSequenceAxes(/*except=*/-1);
  std::erase_if(others, [&](InputAxis at) { return IsTied(IdOf(at), axes); });
  if (others.empty() || trials_.Run(axes.inputs, shorter, longer)) return;
  if (!trials_.Run({}, shorter, shorter)) return;
  for (const InputAxis other : others) {
    SequenceAxes group = {.inputs = {other}};
    AddTiedInputs(group);
    if (!trials_.Run(group.inputs, longer, shorter)) axes.inputs.push_back(other);
  }
  AddTiedInputs(axes);
}

void SequenceAxesFinder::AddOutputs(SequenceAxes& axes) const {
  // Symbols lose track of a length that is padded and then cut again, so this also tries actual
  // lengths. It cannot do so if the graph reverses data, since a reversed sequence has the same
  // length.
  const int64_t longer = trials_.TypicalLength();
  std::vector<std::pair<int64_t, std::vector<ValueInfo>>> results;
  const InputAxis own = axes.inputs[0];
  const int64_t fixed_length = signature_.inputs[own.input].shape[own.axis];
  for (const int64_t length : {longer, longer - 1, longer / 2}) {
    if (fixed_length != TensorSpec::kDynamic || flow_.reverses_data) break;
    if (auto outputs = trials_.Run(axes.inputs, length, longer))
      results.emplace_back(length, *outputs);
  }

  for (int output = 0; output < std::ssize(signature_.outputs); ++output) {
    const TensorSpec& spec = signature_.outputs[output];
    const AxisIds& ids = flow_.outputs[output].axes;
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (axis == spec.batch_axis) continue;
      const AxisId id = axis < std::ssize(ids) ? ids[axis] : kNoAxis;
      const auto is_as_long = [&](const auto& trial) {
        const Dims& shape = trial.second[output].shape;
        return shape.size() == spec.shape.size() && shape[axis] == trial.first;
      };
      const auto ends_with_the_steps = [&](const AxisSets::Concatenation& concatenation) {
        return flow_.sets.Same(concatenation.whole, id) && IsTied(concatenation.parts.back(), axes);
      };
      const bool is_spanned = axes.span && IsTied(id, {.inputs = axes.span->parts});
      const bool is_another_inputs = !IsTied(id, axes) && !is_spanned && FindInputAxis(flow_, id);
      // Only a setting gives an output a sequence axis of a fixed size.
      const bool is_set_by_user = axis == spec.sequence_axis && !is_another_inputs &&
                                  fixed_length != TensorSpec::kDynamic &&
                                  spec.shape[axis] == fixed_length;
      if (IsTied(id, axes) || is_set_by_user ||
          (results.size() > 1 && std::ranges::all_of(results, is_as_long))) {
        axes.outputs.push_back({output, axis, /*is_whole=*/!axes.span});
      } else if (std::ranges::any_of(flow_.sets.concatenations(), ends_with_the_steps)) {
        axes.outputs.push_back({output, axis, /*is_whole=*/false});
      } else if (axis == spec.sequence_axis && !is_another_inputs) {
        axes.unaligned_outputs.push_back(output);
      }
    }
  }
}

SequenceAxes::Cutting SequenceAxesFinder::CuttingOf(const SequenceAxes& axes) const {
  // The mask covers a concatenation whose last part is made by the model, and is not an input.
  if (axes.span && axes.inputs.size() == 1) return SequenceAxes::kNever;
  for (const InputAxis at : axes.inputs) {
    if (signature_.inputs[at.input].shape[at.axis] != TensorSpec::kDynamic)
      return SequenceAxes::kNever;
  }
  for (const int64_t length : {1, 2, 7}) {
    if (!trials_.Run(axes.inputs, length, trials_.TypicalLength()))
      return SequenceAxes::kIfShapesAllow;
  }
  return SequenceAxes::kAlways;
}

SequenceAxes SequenceAxesFinder::AddRelatedAxes(SequenceAxes axes) const {
  AddTiedInputs(axes);
  AddInputsThatMustMatch(axes);
  AddOutputs(axes);
  axes.cutting = CuttingOf(axes);
  return axes;
}

}  // namespace ragtime
