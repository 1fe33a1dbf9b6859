#include "engine/tracing/find_masks.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "engine/tracing/find_sequence_axes.h"

namespace ragtime {
namespace {

// TensorFlow's exporter leaves ":0" after each name.
std::string PlainName(const TensorSpec& spec) {
  return absl::AsciiStrToLower(spec.name.substr(0, spec.name.find(':')));
}

bool IsOneInteger(const TensorSpec& spec) {
  const Shape shape = spec.SequenceShape();
  return kIntegers.Has(spec.dtype) && spec.has_rank &&
         std::ranges::count(shape, 1) == std::ssize(shape);
}

// Returns a mask's sequence axis. For a mask of queries by keys, that is the axis of the keys.
std::optional<int> MaskAxis(const TensorSpec& spec) {
  if (spec.sequence_axis && spec.has_rank) return spec.sequence_axis;
  for (int axis = static_cast<int>(spec.shape.size()) - 1; axis >= 0; --axis) {
    if (axis != spec.batch_axis && spec.shape[axis] != 1) return axis;
  }
  return std::nullopt;
}

// Counts the axes, other than the batch axis, whose size is not fixed at 1.
int64_t CountNonUnitAxes(const TensorSpec& spec) {
  const Shape shape = spec.SequenceShape();
  return std::ssize(shape) - std::ranges::count(shape, 1);
}

bool NameHas(const TensorSpec& spec, const char* part) {
  return PlainName(spec).find(part) != std::string::npos;
}

// Recognises the names to which Hugging Face's libraries and PyTorch give a fixed meaning.
std::optional<Mask::Kind> KindByName(const TensorSpec& spec) {
  const std::string name = PlainName(spec);
  if (name.ends_with("key_padding_mask")) return Mask::kNonzeroIsPadding;
  const bool is_known = name == "attention_mask" || name == "encoder_attention_mask" ||
                        name == "decoder_attention_mask";
  return is_known ? std::optional(Mask::kNonzeroIsReal) : std::nullopt;
}

Mask::Kind KindByUse(const MaskUse& use) {
  if (use.hidden == MaskUse::kNegatives) return Mask::kAdditive;
  return use.hidden == MaskUse::kZeros ? Mask::kNonzeroIsReal : Mask::kNonzeroIsPadding;
}

class MaskFinder {
 public:
  MaskFinder(const AxisFlow& flow, const SequenceAxesFinder& axes_finder,
             const Signature& signature)
      : flow_(flow), axes_finder_(axes_finder), signature_(signature) {}

  // Interprets the input as a mask, if it has the shape of one. Its kind follows from what the
  // graph does with it and, failing that, from its name.
  std::optional<Mask> Read(int input, bool is_certain) const {
    const TensorSpec& spec = signature_.inputs[input];
    if (IsOneInteger(spec)) {
      std::optional<InputAxis> counted = CountedAxis(input);
      if (!counted) counted = axes_finder_.OnlySequence(input);
      if (!counted) return std::nullopt;
      return Mask{input, Mask::kLength, is_certain, axes_finder_.Of(*counted)};
    }
    const std::optional<int> axis = MaskAxis(spec);
    if (!axis) return std::nullopt;
    const MaskUse* use = UseOf(input);
    const Mask::Kind kind =
        use != nullptr ? KindByUse(*use) : KindByName(spec).value_or(Mask::kNonzeroIsReal);
    return Mask{input, kind, is_certain, axes_finder_.OfMask({input, *axis})};
  }

  // Returns the input as a mask if it certainly is one: it has a library's name for a mask, or it
  // hides attention's keys, or an operator takes it as the sequences' lengths.
  std::optional<Mask> Recognize(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    const MaskUse* use = UseOf(input);
    const bool hides_scores = use != nullptr && use->hides_scores;
    bool is_mask = false;
    if (IsOneInteger(spec)) {
      is_mask = CountedAxis(input).has_value();
    } else if (const std::optional<Mask::Kind> named = KindByName(spec)) {
      is_mask = use == nullptr || hides_scores || KindByUse(*use) == *named;
    } else {
      is_mask = NameHas(spec, "mask") && hides_scores && CountNonUnitAxes(spec) == 1;
    }
    return is_mask ? Read(input, /*is_certain=*/true) : std::nullopt;
  }

  // Returns the input as an uncertain mask, if its name or its use suggests that it marks padding.
  std::optional<Mask> Suspect(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    if (!spec.has_rank && NameHas(spec, "mask")) {
      Mask mask = {input, Mask::kNonzeroIsReal, /*is_certain=*/false};
      mask.axes.unaligned_outputs.resize(signature_.outputs.size());
      std::iota(mask.axes.unaligned_outputs.begin(), mask.axes.unaligned_outputs.end(), 0);
      return mask;
    }
    const MaskUse* use = UseOf(input);
    const bool is_suspect = IsOneInteger(spec)
                                ? NameHas(spec, "len") || flow_.sequence_lengths.contains(input) ||
                                      flow_.possible_lengths.contains(input)
                                : NameHas(spec, "mask") || (use != nullptr && use->is_unmistakable);
    return is_suspect ? Read(input, /*is_certain=*/false) : std::nullopt;
  }

  // Token ids can mark padding too. They are the input "input_ids", or else the first sequence of
  // integers.
  std::optional<Mask> SuspectIds() const {
    std::optional<InputAxis> ids;
    for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
      const TensorSpec& spec = signature_.inputs[input];
      const std::optional<int> axis = MaskAxis(spec);
      if (!axis || !kIndices.Has(spec.dtype) || CountNonUnitAxes(spec) != 1) continue;
      if (!ids || PlainName(spec) == "input_ids") ids = {input, *axis};
    }
    if (!ids) return std::nullopt;
    return Mask{ids->input, Mask::kPaddingIds, /*is_certain=*/false, axes_finder_.Of(*ids)};
  }

 private:
  const MaskUse* UseOf(int input) const {
    const auto found = flow_.mask_uses.find(input);
    return found != flow_.mask_uses.end() ? &found->second : nullptr;
  }

  // Returns the axis whose length an operator reads from this input.
  std::optional<InputAxis> CountedAxis(int input) const {
    const auto found = flow_.sequence_lengths.find(input);
    return found != flow_.sequence_lengths.end() ? FindInputAxis(flow_, found->second)
                                                 : std::nullopt;
  }

  const AxisFlow& flow_;
  const SequenceAxesFinder& axes_finder_;
  const Signature& signature_;
};

// Adds the mask, unless a better one already covers its sequence. A certain mask is better than an
// uncertain one, and any mask is better than token ids.
void AddMask(std::optional<Mask> mask, Signature& signature) {
  if (!mask) return;
  for (const Mask& earlier : signature.masks) {
    const bool overlaps = std::ranges::find_first_of(mask->axes.inputs, earlier.axes.inputs) !=
                          mask->axes.inputs.end();
    const bool is_weaker =
        mask->kind == Mask::kPaddingIds || (!mask->is_certain && earlier.is_certain);
    if (earlier.input == mask->input || (overlaps && is_weaker)) return;
  }
  signature.masks.push_back(*std::move(mask));
}

absl::Status AddNamedMask(const MaskFinder& finder, const std::string& name, Signature& signature) {
  RAGTIME_ASSIGN_OR_RETURN(const int input, signature.FindInput(name));
  const TensorSpec& spec = signature.inputs[input];
  const bool has_mask_shape = CountNonUnitAxes(spec) <= 1 || NameHas(spec, "mask");
  std::optional<Mask> mask = finder.Read(input, /*is_certain=*/true);
  if (!mask || !has_mask_shape || !spec.batch_axis) {
    return Invalid("input {:?} is not a mask of sequences by steps, nor the sequences' lengths",
                   name);
  }
  for (const TensorSpec& output : signature.outputs) {
    if (output.batch_axis) continue;
    return Invalid("output {:?} has no batch axis to join rows along", output.name);
  }
  signature.lengths_from = signature.masks.size();
  AddMask(std::move(mask), signature);
  return absl::OkStatus();
}

void GiveFixedOutputsTheirSteps(const Mask& mask, const Settings& settings, Signature& signature) {
  for (const SequenceAxes::OutputAxis& at : mask.axes.outputs) {
    TensorSpec& spec = signature.outputs[at.output];
    if (spec.sequence_axis || spec.ambiguous || settings.sequence_axes.contains(spec.name))
      continue;
    spec.sequence_axis = at.axis;
  }
}

}  // namespace

absl::Status FindMasks(const AxisFlow& flow, const Trials& trials, const AxisNames& names,
                       const Settings& settings, Signature& signature) {
  const SequenceAxesFinder axes_finder(flow, trials, names, signature);
  const MaskFinder finder(flow, axes_finder, signature);
  const bool masks_are_off = settings.lengths_from == "none";
  if (!masks_are_off && !settings.lengths_from.empty()) {
    RAGTIME_RETURN_IF_ERROR(
        Within("setting lengths_from", AddNamedMask(finder, settings.lengths_from, signature)));
  }
  const int count = static_cast<int>(signature.inputs.size());
  for (int i = 0; i < count; ++i) AddMask(finder.Recognize(i), signature);
  for (int i = 0; i < count; ++i) AddMask(finder.Suspect(i), signature);
  AddMask(finder.SuspectIds(), signature);

  const bool has_mask = !signature.masks.empty() && signature.masks[0].is_certain;
  signature.main_axes = has_mask ? signature.masks[0].axes : axes_finder.OfAllSequences();
  for (Mask& mask : signature.masks) {
    if (mask.is_certain) GiveFixedOutputsTheirSteps(mask, settings, signature);
  }
  signature.heeds_masks = !masks_are_off;
  return absl::OkStatus();
}

}  // namespace ragtime
