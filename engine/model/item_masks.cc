#include "engine/model/item_masks.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/lines.h"
#include "engine/tensor/strides.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

int64_t SizeAt(const Item& item, InputAxis at) { return item[at.input].shape()[at.axis]; }

// Whether each element of the mask marks a real step.
std::vector<bool> ReadElements(Mask::Kind kind, const Tensor& mask) {
  // A value above this is a bias, and hides nothing.
  constexpr double kHidden = -100;
  // The values that were sent may show another kind than the graph did.
  const int64_t count = mask.size();
  int64_t zeros = 0;
  int64_t ones = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = mask.DoubleAt(i);
    if (value <= kHidden) kind = Mask::kAdditive;
    zeros += value == 0 ? 1 : 0;
    ones += value == 1 ? 1 : 0;
  }
  if (kind == Mask::kAdditive && ones > 0 && zeros + ones == count) kind = Mask::kNonzeroIsReal;
  std::vector<bool> real(count);
  for (int64_t i = 0; i < count; ++i) {
    const double value = mask.DoubleAt(i);
    real[i] =
        kind == Mask::kAdditive ? value > kHidden : (value != 0) == (kind == Mask::kNonzeroIsReal);
  }
  return real;
}

// In a mask of queries by keys, a key is real if any query sees it. That holds only if each step
// that is seen also sees itself: in a strictly causal mask, nothing sees the last step.
std::vector<bool> ReadKeys(const std::vector<bool>& seen, const Shape& shape, int axis) {
  const Lines lines(shape, axis);
  const bool is_square =
      axis > 0 && axis + 1 == std::ssize(shape) && shape[axis - 1] == shape[axis];
  std::vector<bool> real(lines.length);
  std::vector<bool> sees_itself(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    for (int64_t step = 0; step < lines.length; ++step) {
      if (!seen[lines.At(line, step)]) continue;
      real[step] = true;
      if (line % lines.length == step) sees_itself[step] = true;
    }
  }
  return is_square && real != sees_itself ? std::vector<bool>(lines.length, true) : real;
}

bool Has(const std::vector<bool>& flags, bool value) {
  return std::find(flags.begin(), flags.end(), value) != flags.end();
}

// Returns the axes that end where the mask ends, or nothing if an input's width contradicts the
// mask.
std::optional<std::vector<InputAxis>> AxesToCut(const SequenceAxes& axes, const Item& item) {
  const int64_t width = SizeAt(item, axes.inputs[0]);
  const bool spans = axes.span && SizeOf(*axes.span, item) == width;
  std::vector<InputAxis> to_cut;
  for (const InputAxis at : axes.inputs) {
    const int64_t size = SizeAt(item, at);
    if (size == width || (spans && size < width)) {
      to_cut.push_back(at);
    } else if (size > 1) {  // A size of 1 is broadcast, and 0 or 1 may stand for an unused cache.
      return std::nullopt;
    }
  }
  return to_cut;
}

// Whether the model takes the item only as it was sent. A model that is particular about lengths
// may have constants of a fixed length, and would broadcast a single step along them in silence.
bool NeedsItsPadding(const Model& model, const SequenceAxes& axes, const Item& sent,
                     const Item& cut, int64_t shortest) {
  if (axes.cutting == SequenceAxes::kAlways) return false;
  return (shortest == 1 || !model.InferOutputs(cut).ok()) && model.InferOutputs(sent).ok();
}

}  // namespace

int64_t SizeOf(const SizeSum& sum, const Item& item) {
  int64_t size = sum.fixed;
  for (const InputAxis part : sum.parts) size += SizeAt(item, part);
  return size;
}

std::vector<bool> ReadMask(const Signature& signature, const Mask& mask, const Item& item) {
  const Tensor& values = item[mask.input];
  if (mask.kind == Mask::kPaddingIds) return signature.tokens.RealIds(values);
  if (mask.axes.inputs.empty()) return ReadElements(mask.kind, values);
  const InputAxis own = mask.axes.inputs[0];
  if (mask.kind != Mask::kLength)
    return ReadKeys(ReadElements(mask.kind, values), values.shape(), own.axis);
  // A length that is out of range is the model's to refuse.
  std::vector<bool> real(SizeAt(item, own), true);
  const int64_t length = values.size() == 1 ? values.IntAt(0) : -1;
  if (length >= 0 && length < std::ssize(real)) std::fill(real.begin() + length, real.end(), false);
  return real;
}

std::vector<std::vector<bool>> ReadMasks(const Signature& signature, const Item& item) {
  std::vector<std::vector<bool>> readings;
  readings.reserve(signature.masks.size());
  for (const Mask& mask : signature.masks) readings.push_back(ReadMask(signature, mask, item));
  return readings;
}

absl::StatusOr<Tensor> FirstSteps(const Tensor& tensor, int axis, int64_t length) {
  Shape shape = tensor.shape();
  const bool is_contiguous = shape[axis] == length || CountElements(shape, 0, axis) == 1;
  shape[axis] = length;
  if (is_contiguous) return tensor.Reshaped(std::move(shape));
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(Tensor cut, Tensor::Allocate(tensor.dtype(), shape, heap));
  CopyStrided(shape, ElementBytes(tensor.dtype()), tensor.data(), DenseStrides(tensor.shape()),
              cut.mutable_data(), DenseStrides(shape));
  return WithOwnStrings(cut, heap);
}

absl::StatusOr<bool> CutPadding(const Model& model, const Mask& mask, const std::vector<bool>& real,
                                Item& item) {
  if (!mask.is_certain || mask.axes.cutting == SequenceAxes::kNever) return false;
  const int64_t trailing = std::find(real.rbegin(), real.rend(), true) - real.rbegin();
  const std::optional<std::vector<InputAxis>> to_cut = AxesToCut(mask.axes, item);
  if (trailing == 0 || !to_cut) return false;
  int64_t shortest = std::ssize(real) - trailing;
  for (const InputAxis at : *to_cut) shortest = std::min(shortest, SizeAt(item, at) - trailing);
  if (shortest <= 0) return false;

  Item cut = item;
  for (const InputAxis at : *to_cut) {
    RAGTIME_ASSIGN_OR_RETURN(cut[at.input],
                             FirstSteps(cut[at.input], at.axis, SizeAt(item, at) - trailing));
  }
  if (NeedsItsPadding(model, mask.axes, item, cut, shortest)) return false;
  item = std::move(cut);
  return true;
}

ItemMasks::ItemMasks(const Signature& signature, const Item& item,
                     std::vector<std::vector<bool>> readings) {
  for (size_t i = 0; i < readings.size(); ++i) {
    const Mask& mask = signature.masks[i];
    std::vector<bool>& real = readings[i];
    // An input that only looks like a mask may mark either the real steps or the padding. So it is
    // taken to mark no padding if all its values are the same.
    if (!Has(real, false) || (!mask.is_certain && !Has(real, true))) continue;
    const bool fits = mask.is_certain && AxesToCut(mask.axes, item);
    remaining_.push_back({&mask, std::move(real), fits});
  }
}

std::vector<bool> ItemMasks::Along(int output, int axis, int64_t size) const {
  std::vector<bool> real;
  for (const RemainingPadding& padding : remaining_) {
    if (!padding.fits || !padding.mask->axes.HasOutput(output, axis)) continue;
    // The axis ends with the mask. Any steps before the mask's first are the model's own.
    real.resize(size, true);
    for (int64_t back = 1; back <= std::min(size, std::ssize(padding.real)); ++back) {
      if (!padding.real[padding.real.size() - back]) real[size - back] = false;
    }
  }
  return real;
}

RealSteps ItemMasks::OfOutput(int output, const Shape& shape) const {
  RealSteps real;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    real.push_back(Along(output, axis, shape[axis]));
  }
  return real;
}

std::optional<int64_t> ItemMasks::OutermostRealStep(int output, int axis, bool last) const {
  const std::vector<bool> end = Along(output, axis, 1);
  if (end.empty()) return last ? -1 : 0;
  if (last && end[0]) return -1;
  for (const RemainingPadding& padding : remaining_) {
    const auto is_as_long = [&](const SequenceAxes::OutputAxis& each) {
      return each.output == output && each.axis == axis && each.is_whole;
    };
    if (!padding.fits || std::ranges::none_of(padding.mask->axes.outputs, is_as_long)) continue;
    const std::vector<bool> real = Along(output, axis, std::ssize(padding.real));
    if (!Has(real, true)) break;
    return last ? real.rbegin() - std::find(real.rbegin(), real.rend(), true) - 1
                : std::ranges::find(real, true) - real.begin();
  }
  return std::nullopt;
}

absl::Status ItemMasks::CheckReducible(const Signature& signature, int output, int axis) const {
  for (const RemainingPadding& padding : remaining_) {
    const Mask& mask = *padding.mask;
    const std::string& name = signature.inputs[mask.input].name;
    const bool is_aligned = mask.axes.HasOutput(output, axis);
    const bool may_follow = axis == signature.outputs[output].sequence_axis &&
                            std::ranges::count(mask.axes.unaligned_outputs, output) > 0;
    if (!is_aligned && !may_follow) continue;
    if (mask.kind == Mask::kPaddingIds) {
      return Invalid(
          "input {:?} is padded, and the model has no mask, so the reduction would take in the "
          "padding. Send the ids without it, or give the model the setting lengths_from=none",
          name);
    }
    if (!mask.is_certain) {
      return Invalid(
          "input {:?} may mark padding, which the reduction would take in. If it does, send the "
          "sequence without padding, or give the model the setting lengths_from={}. If all steps "
          "are real, the setting is lengths_from=none",
          name, name);
    }
    if (!is_aligned || !padding.fits) {
      return Invalid(
          "input {:?} marks padding that cannot be cut, and its steps are not those of this "
          "output, so the reduction cannot leave it out. Send the sequence without that padding, "
          "or give the model the setting lengths_from=none to reduce over all steps",
          name);
    }
  }
  return absl::OkStatus();
}

}  // namespace ragtime
