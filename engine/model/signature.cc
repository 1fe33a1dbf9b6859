#include "engine/model/signature.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime {
namespace {

absl::StatusOr<int> Find(const std::vector<TensorSpec>& specs, std::string_view kind,
                         std::string_view name) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  if (found != specs.end()) return static_cast<int>(found - specs.begin());
  std::string names;
  for (const TensorSpec& spec : specs) {
    names += fmt::format("{}{:?}", names.empty() ? "" : ", ", spec.name);
  }
  return Invalid("there is no {} {}; the {}s are {}", kind, Quoted(name), kind, names);
}

std::string Describe(std::string_view kind, const TensorSpec& spec) {
  std::string text = fmt::format("  {:<7}{:?}: {} {}", kind, spec.name, DTypeName(spec.dtype),
                                 spec.has_rank ? ToString(spec.shape) : "[...]");
  if (spec.batch_axis_in_doubt) return text + ", axes in doubt until a setting names them\n";
  if (spec.batch_axis) text += fmt::format(", batch axis {}", *spec.batch_axis);
  if (spec.sequence_axis) text += fmt::format(", sequence axis {}", *spec.sequence_axis);
  return text + "\n";
}

std::string Describe(const Mask& mask, const std::vector<TensorSpec>& inputs) {
  std::vector<std::string> names;
  for (const InputAxis& at : mask.axes.inputs) {
    std::string name = fmt::format("{:?}", inputs[at.input].name);
    if (at.input != mask.input && std::ranges::count(names, name) == 0)
      names.push_back(std::move(name));
  }
  if (names.empty()) return fmt::format("  {:?} marks padding\n", inputs[mask.input].name);
  return fmt::format(
      "  {:?} marks the padding of {}, which {}\n", inputs[mask.input].name,
      absl::StrJoin(names, ", "),
      mask.axes.cutting == SequenceAxes::kNever ? "this model must compute" : "is cut");
}

}  // namespace

Shape TensorSpec::SequenceShape() const {
  Shape sequence = shape;
  if (batch_axis && has_rank) sequence.erase(sequence.begin() + *batch_axis);
  return sequence;
}

std::optional<int> TensorSpec::SequenceAxisWithinSequence() const {
  if (!sequence_axis) return std::nullopt;
  return *sequence_axis - (batch_axis && *batch_axis < *sequence_axis ? 1 : 0);
}

Tensor TensorSpec::AsSequence(const Tensor& result) const {
  if (!batch_axis || !sequence_axis || result.rank() != std::ssize(shape)) return result;
  if (result.shape()[*batch_axis] != 0) return result;
  Shape sizes = result.shape();
  sizes[*batch_axis] = 1;
  sizes[*sequence_axis] = 0;
  return result.Reshaped(std::move(sizes));
}

absl::Status TensorSpec::Check(const Tensor& tensor, Ints expected) const {
  if (tensor.dtype() != dtype) {
    return Invalid("got {}, but the model takes {}", DTypeName(tensor.dtype()), DTypeName(dtype));
  }
  return has_rank ? CheckFits(tensor.shape(), expected) : absl::OkStatus();
}

absl::Status CheckFits(Ints shape, Ints expected) {
  if (shape.size() != expected.size()) {
    return Invalid("got shape {}, of rank {}, but the model takes rank {}: {}", ToString(shape),
                   shape.size(), expected.size(), ToString(expected));
  }
  const auto fits = [](int64_t size, int64_t wanted) {
    return wanted == TensorSpec::kDynamic || size == wanted;
  };
  if (!std::ranges::equal(shape, expected, fits)) {
    return Invalid("got shape {}, but the model takes {}", ToString(shape), ToString(expected));
  }
  return absl::OkStatus();
}

bool SequenceAxes::HasOutput(int output, int axis) const {
  return std::ranges::any_of(
      outputs, [&](const OutputAxis& each) { return each.output == output && each.axis == axis; });
}

absl::Status Signature::CheckBatchAxes() const {
  const auto spec = std::ranges::find(inputs, true, &TensorSpec::batch_axis_in_doubt);
  if (spec == inputs.end()) return absl::OkStatus();
  return Invalid(
      "the graph does not show which axis of input {:?} is the batch, and the answer may depend on "
      "it. Give the model the setting batch_axis=AXIS or batch_axis=none, or batch_axis:{}=AXIS "
      "for this input alone",
      spec->name, spec->name);
}

absl::StatusOr<int> Signature::FindInput(std::string_view name) const {
  return Find(inputs, "input", name);
}

absl::StatusOr<int> Signature::FindOutput(std::string_view name) const {
  return Find(outputs, "output", name);
}

std::string Signature::ToString() const {
  std::string text;
  for (const TensorSpec& spec : inputs) text += Describe("input", spec);
  for (const TensorSpec& spec : outputs) text += Describe("output", spec);
  for (const Mask& mask : masks) {
    if (mask.is_certain && heeds_masks) text += Describe(mask, inputs);
  }
  if (max_length) text += fmt::format("  at most {} steps in a sequence\n", *max_length);
  return text;
}

}  // namespace ragtime
