#include "engine/model/item_masks.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/half.h"
#include "engine/tensor/lines.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

int64_t SizeAt(const Item& item, InputAxis at) { return item[at.input].shape()[at.axis]; }

double ValueAt(const Tensor& mask, int64_t i) {
  const DType dtype = mask.dtype();
  return kHalves.Has(dtype) ? HalfValue(dtype, mask.data<uint16_t>()[i]) : mask.DoubleAt(i);
}

// Whether each element of the mask marks a real step.
std::vector<bool> ReadElements(Mask::Kind kind, const Tensor& mask) {
  // A value above this is a bias, and hides nothing.
  constexpr double kHidden = -100;
  // The values that were sent may show another kind than the graph did.
  const int64_t count = mask.size();
  int64_t zeros = 0;
  int64_t ones = 0;
  for (int64_t i = 0; i < count; ++i) {
    const double value = ValueAt(mask, i);
    if (value <= kHidden) kind = Mask::kAdditive;
    zeros += value == 0 ? 1 : 0;
    ones += value == 1 ? 1 : 0;
  }
  if (kind == Mask::kAdditive && ones > 0 && zeros + ones == count) kind = Mask::kNonzeroIsReal;
  std::vector<bool> real(count);
  for (int64_t i = 0; i < count; ++i) {
    const double value = ValueAt(mask, i);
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

// The axes that end where the mask ends, or nothing if an input is not as wide as the mask says.
std::optional<std::vector<InputAxis>> AxesToCut(const Steps& steps, const Item& item) {
  const int64_t width = SizeAt(item, steps.inputs[0]);
  const bool spans = steps.span && SizeOf(*steps.span, item) == width;
  std::vector<InputAxis> axes;
  for (const InputAxis at : steps.inputs) {
    const int64_t size = SizeAt(item, at);
    if (size == width || (spans && size < width)) {
      axes.push_back(at);
    } else if (size > 1) {  // Less is broadcast, or stands in for a cache that is not used.
      return std::nullopt;
    }
  }
  return axes;
}

// Whether the model takes the item only as it was sent. A model that is particular about lengths
// may have constants of a fixed length, and would broadcast a single step along them in silence.
bool NeedsItsPadding(const Model& model, const Steps& steps, const Item& sent, const Item& cut,
                     int64_t shortest) {
  if (steps.cutting == Steps::kAlways) return false;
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
  if (mask.steps.inputs.empty()) return ReadElements(mask.kind, values);
  const InputAxis own = mask.steps.inputs[0];
  if (mask.kind != Mask::kLength)
    return ReadKeys(ReadElements(mask.kind, values), values.shape(), own.axis);
  // A length that is out of range is the model's to refuse.
  std::vector<bool> real(SizeAt(item, own), true);
  const int64_t length = values.size() == 1 ? values.IntAt(0) : -1;
  if (length >= 0 && length < std::ssize(real)) std::fill(real.begin() + length, real.end(), false);
  return real;
}

absl::StatusOr<Tensor> FirstSteps(const Tensor& tensor, int axis, int64_t length) {
  Shape shape = tensor.shape();
  if (std::exchange(shape[axis], length) == length || CountElements(shape, 0, axis) == 1) {
    return tensor.Reshaped(std::move(shape));
  }
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(Tensor cut, Tensor::Allocate(tensor.dtype(), shape, heap));
  CopyStrided(shape, ElementBytes(tensor.dtype()), tensor.data(), DenseStrides(tensor.shape()),
              cut.mutable_data(), DenseStrides(shape));
  return cut;
}

absl::StatusOr<bool> CutPadding(const Model& model, const Mask& mask, Item& item) {
  if (!mask.is_certain || mask.steps.cutting == Steps::kNever) return false;
  const std::vector<bool> real = ReadMask(model.signature(), mask, item);
  const int64_t trailing = std::find(real.rbegin(), real.rend(), true) - real.rbegin();
  const std::optional<std::vector<InputAxis>> axes = AxesToCut(mask.steps, item);
  if (trailing == 0 || !axes) return false;
  int64_t shortest = std::ssize(real) - trailing;
  for (const InputAxis at : *axes) shortest = std::min(shortest, SizeAt(item, at) - trailing);
  if (shortest <= 0) return false;

  Item cut = item;
  for (const InputAxis at : *axes) {
    RAGTIME_ASSIGN_OR_RETURN(cut[at.input],
                             FirstSteps(cut[at.input], at.axis, SizeAt(item, at) - trailing));
  }
  if (NeedsItsPadding(model, mask.steps, item, cut, shortest)) return false;
  item = std::move(cut);
  return true;
}

ItemMasks::ItemMasks(const Signature& signature, const Item& item) {
  for (const Mask& mask : signature.masks) {
    std::vector<bool> real = ReadMask(signature, mask, item);
    // What only looks like a mask may have either meaning, so it is harmless if it is uniform.
    if (!Has(real, false) || (!mask.is_certain && !Has(real, true))) continue;
    const bool fits = mask.is_certain && AxesToCut(mask.steps, item);
    left_.push_back({&mask, std::move(real), fits});
  }
}

std::vector<bool> ItemMasks::Along(int output, int axis, int64_t size) const {
  std::vector<bool> real;
  for (const Left& left : left_) {
    if (!left.fits || !left.mask->steps.HasOutput(output, axis)) continue;
    // The axis ends with the mask. Any steps before the mask's first are the model's own.
    real.resize(size, true);
    for (int64_t back = 1; back <= std::min(size, std::ssize(left.real)); ++back) {
      if (!left.real[left.real.size() - back]) real[size - back] = false;
    }
  }
  return real;
}

RealSteps ItemMasks::OfOutput(int output, const Shape& shape) const {
  RealSteps steps;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    steps.push_back(Along(output, axis, shape[axis]));
  }
  return steps;
}

absl::Status ItemMasks::CheckReducible(const Signature& signature, int output, int axis) const {
  for (const Left& left : left_) {
    const Mask& mask = *left.mask;
    const std::string& name = signature.inputs[mask.input].name;
    const bool is_aligned = mask.steps.HasOutput(output, axis);
    const bool may_follow = axis == signature.outputs[output].sequence_axis &&
                            std::ranges::count(mask.steps.unaligned_outputs, output) > 0;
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
    if (!is_aligned || !left.fits) {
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
