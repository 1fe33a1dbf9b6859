#include "engine/tracing/input_axes.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"

namespace ragtime {
namespace {

bool NameSaysBatch(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  return lower.find("batch") != std::string::npos || lower == "n" || lower == "b" ||
         lower == "bs" || lower == "bsz";
}

bool NameSaysSequence(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  const auto has = [&](const char* part) { return lower.find(part) != std::string::npos; };
  return lower == "t" || lower == "l" || lower == "s" ||
         std::ranges::any_of(std::array{"seq", "time", "step", "len", "frame", "token"}, has);
}

// The inputs of Hugging Face's models, and PyTorch's padding masks, always have the batch first.
bool IsBatchFirstByName(const std::string& input) {
  return input.ends_with("input_ids") || input.ends_with("attention_mask") ||
         input.ends_with("key_padding_mask") || input == "token_type_ids" ||
         input == "position_ids";
}

// All that is known about one dynamic axis of an input.
struct Evidence {
  int axis;
  Mixing mixing;
  bool operator_says_batch;
  bool name_says_batch;
  bool name_says_sequence;
};

struct Choice {
  std::optional<int> axis;
  bool in_doubt = false;
};

std::optional<int> FirstUnitAxis(const Shape& shape) {
  const auto* found = std::ranges::find(shape, 1);
  if (found == shape.end()) return std::nullopt;
  return static_cast<int>(found - shape.begin());
}

// Decides the case in which nothing calls any axis the batch, and the first axis is dynamic and not
// known to be mixed. `others` are the later axes that could also be the batch axis.
Choice WeighFirstAxis(const Shape& shape, const Evidence& first,
                      const std::vector<Evidence>& others) {
  const auto rival = std::ranges::find(others, false, &Evidence::name_says_sequence);
  const bool is_unmixed = first.mixing == Mixing::kNone;
  if (!first.name_says_sequence) return {0, /*in_doubt=*/!is_unmixed && rival != others.end()};
  // The first axis is named like a sequence, so the model may be time-major. The batch would then
  // come second, and a rival further back is more likely a dynamic width.
  if (rival != others.end() && (rival->axis == 1 || !is_unmixed)) return {rival->axis};
  if (shape.size() > 2 && shape[1] == 1) return {1};
  if (is_unmixed) return {0};
  return {FirstUnitAxis(shape), /*in_doubt=*/!others.empty()};
}

// `dynamic` lists the dynamic axes that no other input has ruled out, in order.
Choice ChooseBatchAxis(const Shape& shape, const std::vector<Evidence>& dynamic) {
  if (shape.empty()) return {};
  std::vector<Evidence> unmixed;
  std::ranges::copy_if(dynamic, std::back_inserter(unmixed),
                       [](const Evidence& each) { return each.mixing <= Mixing::kUnknown; });
  for (const Evidence& each : unmixed) {
    // The exception is a video with a fixed batch of one, whose frames a convolution takes as a
    // batch.
    if (each.operator_says_batch && !(shape[0] == 1 && each.name_says_sequence)) return {each.axis};
  }
  for (const Evidence& each : unmixed) {
    if (each.name_says_batch) return {each.axis};
  }
  if (shape[0] == 1) return {0};

  // A model that is meant for a batch of one may pick its first row, or join two copies of it.
  for (const Evidence& each : dynamic) {
    const bool called_batch = each.operator_says_batch || each.name_says_batch;
    if (each.mixing == Mixing::kFirstPicked && called_batch) return {each.axis};
    const bool has_rival = !unmixed.empty();
    if (each.mixing == Mixing::kMoved && called_batch) return {each.axis, /*in_doubt=*/has_rival};
    if (each.mixing == Mixing::kFirstPicked && each.axis == 0 && !each.name_says_sequence &&
        has_rival) {
      return {0, /*in_doubt=*/true};
    }
  }
  // If the first axis has another fixed size, there is no batch axis. The caller then sends the
  // whole tensor as one sequence, which cannot be misread.
  if (shape[0] != TensorSpec::kDynamic) return {};

  if (!unmixed.empty() && unmixed[0].axis == 0) {
    return WeighFirstAxis(shape, unmixed[0], {unmixed.begin() + 1, unmixed.end()});
  }
  // The first axis is the sequence. In PyTorch's time-major layout, the batch comes second.
  if (shape.size() > 1 && shape[1] == 1) return {1};
  if (!unmixed.empty()) return {unmixed[0].axis};
  return {FirstUnitAxis(shape)};
}

class AxisChooser {
 public:
  AxisChooser(const AxisFlow& flow, const AxisNames& names, std::vector<TensorSpec>& inputs)
      : flow_(flow), names_(names), inputs_(inputs) {}

  // Inputs whose axes are tied must agree, so each choice constrains the later ones. Inputs with a
  // setting go first. The others follow by their number of dynamic axes, highest first, since those
  // with the most have the most to choose from.
  void ChooseBatchAxes(const Settings& settings) {
    std::vector<int> unset;
    for (int input = 0; input < std::ssize(inputs_); ++input) {
      if (ApplyBatchSettings(settings, inputs_[input])) {
        RecordChoice(input);
      } else {
        unset.push_back(input);
      }
    }
    std::ranges::stable_sort(unset, std::greater(), [&](int input) {
      return std::ranges::count(inputs_[input].shape, TensorSpec::kDynamic);
    });
    for (const int input : unset) {
      TensorSpec& spec = inputs_[input];
      std::optional<int> sequence_axis_setting;
      ApplySetting(settings.sequence_axes, spec, sequence_axis_setting);
      const Choice choice = Choose(input, sequence_axis_setting);
      spec.batch_axis = choice.axis;
      spec.batch_axis_in_doubt = choice.in_doubt;
      RecordChoice(input);
    }
    // A state of [2, batch, 128] learns its batch axis from an input that may come after it.
    for (const int input : unset) {
      if (!inputs_[input].batch_axis) inputs_[input].batch_axis = KnownBatchAxis(input);
    }
  }

  // The sequence axis is the one that a recurrent operator runs along. Failing that, it is the only
  // dynamic axis besides the batch axis.
  void ChooseSequenceAxis(int input) {
    TensorSpec& spec = inputs_[input];
    std::vector<int> dynamic;
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (spec.shape[axis] != TensorSpec::kDynamic || axis == spec.batch_axis) continue;
      if (flow_.sets.is_sequence(IdOf(input, axis))) {
        spec.sequence_axis = axis;
        return;
      }
      dynamic.push_back(axis);
    }
    spec.ambiguous = dynamic.size() > 1;
    if (dynamic.size() == 1) spec.sequence_axis = dynamic[0];
  }

 private:
  AxisId IdOf(int input, int axis) const { return flow_.inputs[input].axes[axis]; }

  bool IsAmong(AxisId id, const std::vector<AxisId>& ids) const {
    return std::ranges::any_of(ids, [&](AxisId other) { return flow_.sets.Same(id, other); });
  }

  static bool ApplyBatchSettings(const Settings& settings, TensorSpec& spec) {
    if (ApplySetting(settings.batch_axes, spec, spec.batch_axis)) return true;
    if (!settings.batch_axis) return false;
    // The setting for all inputs skips an input that cannot have its batch axis there.
    const Settings::Axis axis = *settings.batch_axis;
    const auto can_be_one = [](int64_t size) { return size == 1 || size == TensorSpec::kDynamic; };
    const bool fits = !axis || !spec.has_rank ||
                      (*axis < std::ssize(spec.shape) && can_be_one(spec.shape[*axis]));
    if (fits) spec.batch_axis = axis;
    return true;
  }

  void RecordChoice(int input) {
    const TensorSpec& spec = inputs_[input];
    if (!spec.batch_axis || spec.batch_axis_in_doubt) return;
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      if (spec.shape[axis] != TensorSpec::kDynamic) continue;
      std::vector<AxisId>& list = axis == spec.batch_axis ? batch_axes_ : other_axes_;
      list.push_back(IdOf(input, axis));
    }
  }

  std::optional<int> KnownBatchAxis(int input) const {
    for (int axis = 0; axis < std::ssize(inputs_[input].shape); ++axis) {
      const bool is_dynamic = inputs_[input].shape[axis] == TensorSpec::kDynamic;
      if (is_dynamic && IsAmong(IdOf(input, axis), batch_axes_)) return axis;
    }
    return std::nullopt;
  }

  // Finds an axis that is named like a batch, but is tied to another axis of the same input. It
  // must be broadcast along that other axis, so the model is meant for a batch of one. Any mixing
  // that their set shows then belongs to the other axis.
  std::optional<int> BroadcastBatchAxis(int input) const {
    const int rank = static_cast<int>(inputs_[input].shape.size());
    for (int axis = 0; axis < rank; ++axis) {
      for (int other = 0; other < rank && NameSaysBatch(names_[input][axis]); ++other) {
        const bool is_tied = flow_.sets.Same(IdOf(input, axis), IdOf(input, other));
        if (is_tied && !NameSaysBatch(names_[input][other])) return axis;
      }
    }
    return std::nullopt;
  }

  // Whether `says` accepts the file's name for this axis, or for any axis that is tied to it.
  bool IsNamed(AxisId id, bool (*says)(const std::string&)) const {
    for (int input = 0; input < std::ssize(inputs_); ++input) {
      for (int axis = 0; axis < std::ssize(names_[input]); ++axis) {
        if (flow_.sets.Same(id, IdOf(input, axis)) && says(names_[input][axis])) return true;
      }
    }
    return false;
  }

  Choice Choose(int input, std::optional<int> sequence_axis_setting) const {
    const TensorSpec& spec = inputs_[input];
    if (!spec.has_rank) return {0};
    if (const std::optional<int> known = KnownBatchAxis(input)) return {known};
    if (const std::optional<int> broadcast = BroadcastBatchAxis(input)) return {broadcast};
    std::vector<Evidence> dynamic;
    for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
      const AxisId id = IdOf(input, axis);
      if (spec.shape[axis] != TensorSpec::kDynamic || axis == sequence_axis_setting ||
          IsAmong(id, other_axes_))
        continue;
      const bool says_batch = IsNamed(id, NameSaysBatch);
      dynamic.push_back({axis, flow_.sets.mixing(id), flow_.sets.is_batch(id), says_batch,
                         !says_batch && IsNamed(id, NameSaysSequence)});
    }
    const Choice choice = ChooseBatchAxis(spec.shape, dynamic);
    return choice.in_doubt && IsBatchFirstByName(spec.name) ? Choice{0} : choice;
  }

  const AxisFlow& flow_;
  const AxisNames& names_;
  std::vector<TensorSpec>& inputs_;
  std::vector<AxisId> batch_axes_;  // The batch axes of the inputs that have been decided.
  std::vector<AxisId> other_axes_;  // Their other dynamic axes.
};

}  // namespace

void ChooseInputAxes(const AxisFlow& flow, const AxisNames& names, const Settings& settings,
                     std::vector<TensorSpec>& inputs) {
  AxisChooser chooser(flow, names, inputs);
  chooser.ChooseBatchAxes(settings);
  for (int input = 0; input < std::ssize(inputs); ++input) {
    TensorSpec& spec = inputs[input];
    if (!ApplySetting(settings.sequence_axes, spec, spec.sequence_axis)) {
      chooser.ChooseSequenceAxis(input);
    }
  }
}

bool ApplySetting(const std::map<std::string, Settings::Axis>& setting, const TensorSpec& spec,
                  std::optional<int>& axis) {
  const auto found = setting.find(spec.name);
  if (found != setting.end()) axis = found->second;
  return found != setting.end();
}

}  // namespace ragtime
