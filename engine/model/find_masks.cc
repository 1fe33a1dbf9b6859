#include "engine/model/find_masks.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "engine/model/find_steps.h"

namespace ragtime {
namespace {

// TensorFlow's exporter leaves ":0" after each name.
std::string PlainName(const Port& port) {
  return absl::AsciiStrToLower(port.name.substr(0, port.name.find(':')));
}

bool IsOneInteger(const Port& port) {
  const Shape shape = port.SequenceShape();
  return kIntegers.Has(port.dtype) && port.has_rank &&
         std::ranges::count(shape, 1) == std::ssize(shape);
}

// A mask's own axis of steps. Of a mask of queries by keys, it is that of the keys.
std::optional<int> OwnAxis(const Port& port) {
  if (port.sequence_axis && port.has_rank) return port.sequence_axis;
  for (int axis = static_cast<int>(port.shape.size()) - 1; axis >= 0; --axis) {
    if (axis != port.batch_axis && port.shape[axis] != 1) return axis;
  }
  return std::nullopt;
}

class MaskFinder {
 public:
  MaskFinder(const AxisFlow& flow, const StepsFinder& steps, const Signature& signature)
      : flow_(flow), steps_(steps), signature_(signature) {}

  // The input as a mask, if it has the shape of one.
  std::optional<Mask> Read(int input, bool is_certain) const {
    const Port& port = signature_.inputs[input];
    if (IsOneInteger(port)) {
      const std::optional<InputAxis> counted = CountedAxis(input);
      if (!counted) return std::nullopt;
      return Mask{input, Mask::kLength, is_certain, steps_.Of(*counted)};
    }
    const std::optional<int> axis = OwnAxis(port);
    if (!axis) return std::nullopt;
    const bool is_additive = !(kIntegers | kBools).Has(port.dtype) && flow_.addends.contains(input);
    const Mask::Kind kind = is_additive ? Mask::kAdditive
                            : PlainName(port).ends_with("key_padding_mask")
                                ? Mask::kNonzeroIsPadding
                                : Mask::kNonzeroIsReal;
    return Mask{input, kind, is_certain, steps_.OfMask({input, *axis})};
  }

  // The masks whose meaning a library has fixed, and the lengths that ONNX's operators take.
  std::optional<Mask> Recognize(int input) const {
    const Port& port = signature_.inputs[input];
    const std::string name = PlainName(port);
    const bool is_known = name == "attention_mask" || name == "encoder_attention_mask" ||
                          name == "decoder_attention_mask" || name == "input_mask" ||
                          name.ends_with("key_padding_mask");
    const bool is_mask = IsOneInteger(port) ? flow_.lengths.contains(input) : is_known;
    return is_mask ? Read(input, /*is_certain=*/true) : std::nullopt;
  }

  // The inputs that may mark padding, though nothing says how, or that they do.
  std::optional<Mask> Suspect(int input) const {
    const Port& port = signature_.inputs[input];
    const char* word = IsOneInteger(port) ? "len" : "mask";
    if (PlainName(port).find(word) == std::string::npos) return std::nullopt;
    return Read(input, /*is_certain=*/false);
  }

  std::optional<Mask> SuspectIds(int input) const {
    const Port& port = signature_.inputs[input];
    const std::optional<int> axis = OwnAxis(port);
    if (PlainName(port) != "input_ids" || !kIndices.Has(port.dtype) || !axis) return std::nullopt;
    return Mask{input, Mask::kPaddingIds, /*is_certain=*/false, steps_.Of({input, *axis})};
  }

 private:
  // The steps that a length counts: those of its recurrent operator, or else the only ones.
  std::optional<InputAxis> CountedAxis(int input) const {
    const auto recurrent = flow_.lengths.find(input);
    if (recurrent != flow_.lengths.end()) return FindInputAxis(flow_, recurrent->second);
    return steps_.OnlySequence(input);
  }

  const AxisFlow& flow_;
  const StepsFinder& steps_;
  const Signature& signature_;
};

// A sequence has one mask, and the first that is found for it wins. It may have several inputs that
// look like one, and its ids count only if it has none of those.
void AddMask(std::optional<Mask> mask, Signature& signature) {
  if (!mask) return;
  for (const Mask& earlier : signature.masks) {
    const bool overlaps = std::ranges::find_first_of(mask->steps.inputs, earlier.steps.inputs) !=
                          mask->steps.inputs.end();
    if (earlier.input == mask->input ||
        (overlaps && (earlier.is_certain || mask->kind == Mask::kPaddingIds)))
      return;
  }
  signature.masks.push_back(*std::move(mask));
}

absl::Status AddNamedMask(const MaskFinder& finder, const std::string& name, Signature& signature) {
  RAGTIME_ASSIGN_OR_RETURN(const int input, signature.FindInput(name));
  const Port& port = signature.inputs[input];
  const Shape shape = port.SequenceShape();
  const auto wide_axes = std::ssize(shape) - std::ranges::count(shape, 1);
  const bool has_mask_shape = wide_axes <= 1 || PlainName(port).find("mask") != std::string::npos;
  std::optional<Mask> mask = finder.Read(input, /*is_certain=*/true);
  if (!mask || !has_mask_shape || !port.batch_axis) {
    return Invalid("input {:?} is not a mask of sequences by steps, nor the sequences' lengths",
                   name);
  }
  for (const Port& output : signature.outputs) {
    if (output.batch_axis) continue;
    return Invalid("output {:?} has no batch axis to join rows along", output.name);
  }
  signature.lengths_from = signature.masks.size();
  AddMask(std::move(mask), signature);
  return absl::OkStatus();
}

void GiveFixedOutputsTheirSteps(const Mask& mask, const Settings& settings, Signature& signature) {
  for (const Steps::OutputAxis& steps : mask.steps.outputs) {
    Port& port = signature.outputs[steps.output];
    if (port.sequence_axis || port.ambiguous || settings.sequence_axes.contains(port.name))
      continue;
    port.sequence_axis = steps.axis;
  }
}

}  // namespace

void MarkPasts(const AxisFlow& flow, Signature& signature) {
  for (const AxisSets::Join& join : flow.sets.joins()) {
    if (join.parts.size() != 2 || flow.sets.Same(join.parts[0], join.parts[1])) continue;
    if (!FindInputAxis(flow, join.parts[1])) continue;
    // Either an input such as the mask spans both parts, or the first is called a cache.
    const bool is_spanned = FindInputAxis(flow, join.whole).has_value();
    for (size_t i = 0; i < signature.inputs.size(); ++i) {
      Port& port = signature.inputs[i];
      if (!port.sequence_axis || !port.has_rank) continue;
      if (!flow.sets.Same(flow.inputs[i].axes[*port.sequence_axis], join.parts[0])) continue;
      const std::string name = PlainName(port);
      port.is_past |= is_spanned || name.find("past") != std::string::npos ||
                      name.find("cache") != std::string::npos;
    }
  }
}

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
  for (int i = 0; i < count; ++i) AddMask(finder.SuspectIds(i), signature);

  const bool has_mask = !signature.masks.empty() && signature.masks[0].is_certain;
  signature.main_steps = has_mask ? signature.masks[0].steps : steps.OfAllSequences();
  for (Mask& mask : signature.masks) {
    if (mask.is_certain) GiveFixedOutputsTheirSteps(mask, settings, signature);
  }
  signature.heeds_masks = !has_none;
  return absl::OkStatus();
}

}  // namespace ragtime
