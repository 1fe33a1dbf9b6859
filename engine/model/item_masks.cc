#include "engine/model/item_masks.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/half.h"
#include "engine/tensor/lines.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

int64_t SizeAt(const Item& item, InputAxis at) { return item[at.input].shape()[at.axis]; }

bool IsReal(Mask::Kind kind, const Tensor& mask, int64_t i) {
  // Additive masks use -10,000 at the least. A value near 0 is a bias, and hides nothing.
  constexpr double kHidden = -1000;
  const double value = kHalves.Has(mask.dtype()) ? HalfValue(mask.dtype(), mask.data<uint16_t>()[i])
                                                 : mask.DoubleAt(i);
  if (kind == Mask::kAdditive) return value > kHidden;
  return (value != 0) == (kind == Mask::kNonzeroIsReal);
}

// The axes that end where the mask ends, or nothing if an input is not as wide as the mask says.
std::optional<std::vector<InputAxis>> AxesToCut(const Steps& steps, const Item& item) {
  const int64_t width = SizeAt(item, steps.inputs[0]);
  const int64_t past = steps.past ? SizeAt(item, *steps.past) : 0;
  std::vector<InputAxis> axes;
  for (const InputAxis at : steps.inputs) {
    const int64_t size = SizeAt(item, at);
    if (size == width || size + past == width) {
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

std::vector<bool> ReadMask(const Signature& signature, const Mask& mask, const Item& item) {
  const Tensor& values = item[mask.input];
  if (mask.kind == Mask::kPaddingIds) return signature.tokens.RealIds(values);
  const InputAxis own = mask.steps.inputs[0];
  std::vector<bool> real(SizeAt(item, own));
  if (mask.kind == Mask::kLength) {
    // A length that is out of range is the model's to refuse.
    const int64_t length = values.IntAt(0);
    std::fill_n(real.begin(), length >= 0 ? std::min(length, std::ssize(real)) : real.size(), true);
    return real;
  }
  // In a mask of queries by keys, a key is real if any query sees it.
  const Lines lines(values.shape(), own.axis);
  for (int64_t line = 0; line < lines.count; ++line) {
    for (int64_t step = 0; step < lines.length; ++step) {
      if (IsReal(mask.kind, values, lines.At(line, step))) real[step] = true;
    }
  }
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

absl::StatusOr<bool> ItemMasks::Cut(const Model& model, const Mask& mask, Item& item) {
  std::vector<bool> real = ReadMask(model.signature(), mask, item);
  const auto has = [&](bool value) {
    return std::find(real.begin(), real.end(), value) != real.end();
  };
  // What only looks like a mask may have either meaning, so it is harmless if it is uniform.
  if (!has(false) || (!mask.is_certain && !has(true))) return false;

  const std::optional<std::vector<InputAxis>> axes = AxesToCut(mask.steps, item);
  const int64_t trailing = std::find(real.rbegin(), real.rend(), true) - real.rbegin();
  bool cuts = axes && mask.is_certain && mask.steps.cutting != Steps::kNever && trailing > 0;
  int64_t shortest = std::ssize(real) - trailing;
  for (size_t i = 0; cuts && i < axes->size(); ++i) {
    shortest = std::min(shortest, SizeAt(item, (*axes)[i]) - trailing);
  }
  cuts &= shortest > 0;
  if (cuts) {
    Item cut = item;
    for (const InputAxis at : *axes) {
      RAGTIME_ASSIGN_OR_RETURN(cut[at.input],
                               FirstSteps(cut[at.input], at.axis, SizeAt(item, at) - trailing));
    }
    cuts = !NeedsItsPadding(model, mask.steps, item, cut, shortest);
    if (cuts) item = std::move(cut);
  }
  if (cuts) real.resize(real.size() - trailing);
  if (has(false)) left_.push_back({&mask, std::move(real), axes.has_value()});
  return cuts;
}

std::vector<bool> ItemMasks::Along(int output, int axis, int64_t size) const {
  for (const Left& left : left_) {
    if (!left.mask->is_certain || !left.fits || !left.mask->steps.HasOutput(output, axis)) continue;
    // The axis ends with the mask. Any steps before the mask's first are the model's own.
    std::vector<bool> real(size, true);
    const int64_t shared = std::min(size, std::ssize(left.real));
    std::copy(left.real.end() - shared, left.real.end(), real.end() - shared);
    return real;
  }
  return {};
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
          "input {:?} may mark padding, which the reduction would take in. Give the model the "
          "setting lengths_from={} if it {}, or lengths_from=none if all steps are real",
          name, name, mask.kind == Mask::kLength ? "counts the real steps" : "is 0 at the padding");
    }
    if (!is_aligned || !left.fits) {
      return Invalid(
          "input {:?} marks padding that cannot be cut, and its steps are not those of this "
          "output, "
          "so the reduction cannot leave it out. Send the sequence without that padding, or give "
          "the model the setting lengths_from=none to reduce over all steps",
          name);
    }
  }
  return absl::OkStatus();
}

}  // namespace ragtime
