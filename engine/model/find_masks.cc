#include "engine/model/find_masks.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "engine/model/find_steps.h"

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

// A mask's own axis of steps. Of a mask of queries by keys, it is that of the keys.
std::optional<int> OwnAxis(const TensorSpec& spec) {
  if (spec.sequence_axis && spec.has_rank) return spec.sequence_axis;
  for (int axis = static_cast<int>(spec.shape.size()) - 1; axis >= 0; --axis) {
    if (axis != spec.batch_axis && spec.shape[axis] != 1) return axis;
  }
  return std::nullopt;
}

// How many axes of one sequence have more than one index.
int64_t CountWideAxes(const TensorSpec& spec) {
  const Shape shape = spec.SequenceShape();
  return std::ssize(shape) - std::ranges::count(shape, 1);
}

bool NameHas(const TensorSpec& spec, const char* part) {
  return PlainName(spec).find(part) != std::string::npos;
}

// The masks whose meaning Hugging Face's libraries and PyTorch have fixed.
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
  MaskFinder(const AxisFlow& flow, const StepsFinder& steps, const Signature& signature)
      : flow_(flow), steps_(steps), signature_(signature) {}

  // The input as a mask, if it has the shape of one. What the graph does with it beats its name.
  std::optional<Mask> Read(int input, bool is_certain) const {
    const TensorSpec& spec = signature_.inputs[input];
    if (IsOneInteger(spec)) {
      std::optional<InputAxis> counted = CountedAxis(input);
      if (!counted) counted = steps_.OnlySequence(input);
      if (!counted) return std::nullopt;
      return Mask{input, Mask::kLength, is_certain, steps_.Of(*counted)};
    }
    const std::optional<int> axis = OwnAxis(spec);
    if (!axis) return std::nullopt;
    const MaskUse* use = UseOf(input);
    const Mask::Kind kind =
        use != nullptr ? KindByUse(*use) : KindByName(spec).value_or(Mask::kNonzeroIsReal);
    return Mask{input, kind, is_certain, steps_.OfMask({input, *axis})};
  }

  // The masks that a library has named, those that hide an attention's keys, and the lengths that
  // operators take.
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
      is_mask = NameHas(spec, "mask") && hides_scores && CountWideAxes(spec) == 1;
    }
    return is_mask ? Read(input, /*is_certain=*/true) : std::nullopt;
  }

  // The inputs that may mark padding, though nothing says how, or that they do.
  std::optional<Mask> Suspect(int input) const {
    const TensorSpec& spec = signature_.inputs[input];
    if (!spec.has_rank && NameHas(spec, "mask")) {
      Mask mask = {input, Mask::kNonzeroIsReal, /*is_certain=*/false};
      mask.steps.unaligned_outputs.resize(signature_.outputs.size());
      std::iota(mask.steps.unaligned_outputs.begin(), mask.steps.unaligned_outputs.end(), 0);
      return mask;
    }
    const MaskUse* use = UseOf(input);
    const bool is_suspect =
        IsOneInteger(spec)
            ? NameHas(spec, "len") || flow_.lengths.contains(input) || flow_.counts.contains(input)
            : NameHas(spec, "mask") || (use != nullptr && use->is_unmistakable);
    return is_suspect ? Read(input, /*is_certain=*/false) : std::nullopt;
  }

  // The token ids are "input_ids", or else the first sequence of integers.
  std::optional<Mask> SuspectIds() const {
    std::optional<InputAxis> ids;
    for (int input = 0; input < std::ssize(signature_.inputs); ++input) {
      const TensorSpec& spec = signature_.inputs[input];
      const std::optional<int> axis = OwnAxis(spec);
      if (!axis || !kIndices.Has(spec.dtype) || CountWideAxes(spec) != 1) continue;
      if (!ids || PlainName(spec) == "input_ids") ids = {input, *axis};
    }
    if (!ids) return std::nullopt;
    return Mask{ids->input, Mask::kPaddingIds, /*is_certain=*/false, steps_.Of(*ids)};
  }

 private:
  const MaskUse* UseOf(int input) const {
    const auto found = flow_.mask_uses.find(input);
    return found != flow_.mask_uses.end() ? &found->second : nullptr;
  }

  // The input's steps that an operator counts with this length.
  std::optional<InputAxis> CountedAxis(int input) const {
    const auto found = flow_.lengths.find(input);
    return found != flow_.lengths.end() ? FindInputAxis(flow_, found->second) : std::nullopt;
  }

  const AxisFlow& flow_;
  const StepsFinder& steps_;
  const Signature& signature_;
};

// What only looks like a mask is passed over for a sequence that surely has one, and the ids are
// for a sequence that has anything like one.
void AddMask(std::optional<Mask> mask, Signature& signature) {
  if (!mask) return;
  for (const Mask& earlier : signature.masks) {
    const bool overlaps = std::ranges::find_first_of(mask->steps.inputs, earlier.steps.inputs) !=
                          mask->steps.inputs.end();
    const bool is_weaker =
        mask->kind == Mask::kPaddingIds || (!mask->is_certain && earlier.is_certain);
    if (earlier.input == mask->input || (overlaps && is_weaker)) return;
  }
  signature.masks.push_back(*std::move(mask));
}

absl::Status AddNamedMask(const MaskFinder& finder, const std::string& name, Signature& signature) {
  RAGTIME_ASSIGN_OR_RETURN(const int input, signature.FindInput(name));
  const TensorSpec& spec = signature.inputs[input];
  const bool has_mask_shape = CountWideAxes(spec) <= 1 || NameHas(spec, "mask");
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
  for (const Steps::OutputAxis& steps : mask.steps.outputs) {
    TensorSpec& spec = signature.outputs[steps.output];
    if (spec.sequence_axis || spec.ambiguous || settings.sequence_axes.contains(spec.name))
      continue;
    spec.sequence_axis = steps.axis;
  }
}

}  // namespace

absl::Status FindMasks(const AxisFlow& flow, const Trials& trials, const AxisNames& names,
                       const Settings& settings, Signature& signature) {
  const StepsFinder steps(flow, trials, names, signature);
  const MaskFinder finder(flow, steps, signature);
  const bool has_none = settings.lengths_from == "none";
  if (!has_none && !settings.lengths_from.empty()) {
    RAGTIME_RETURN_IF_ERROR(
        Within("setting lengths_from", AddNamedMask(finder, settings.lengths_from, signature)));
  }
  const int count = static_cast<int>(signature.inputs.size());
  for (int i = 0; i < count; ++i) AddMask(finder.Recognize(i), signature);
  for (int i = 0; i < count; ++i) AddMask(finder.Suspect(i), signature);
  AddMask(finder.SuspectIds(), signature);

  const bool has_mask = !signature.masks.empty() && signature.masks[0].is_certain;
  signature.main_steps = has_mask ? signature.masks[0].steps : steps.OfAllSequences();
  for (Mask& mask : signature.masks) {
    if (mask.is_certain) GiveFixedOutputsTheirSteps(mask, settings, signature);
  }
  signature.heeds_masks = !has_none;
  return absl::OkStatus();
}

}  // namespace ragtime
