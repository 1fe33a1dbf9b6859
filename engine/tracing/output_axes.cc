#include "engine/tracing/output_axes.h"

#include <algorithm>

#include "engine/tracing/input_axes.h"

namespace ragtime {
namespace {

bool IsTiedToInputBatch(AxisId axis, const AxisFlow& any_batch, const Signature& signature) {
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& input = signature.inputs[i];
    if (!input.batch_axis || !input.has_rank) continue;
    if (any_batch.sets.Same(axis, any_batch.inputs[i].axes[*input.batch_axis])) return true;
  }
  return false;
}

// There are two signs of an output's batch axis: it has size 1 for a batch of one, and it is tied
// to an input's batch axis. This returns the first axis with the best evidence.
std::optional<int> FindBatchAxis(const AxisFlow& any_batch, const AxisFlow& one_item,
                                 const Signature& signature, int output) {
  const AxisIds& axes = any_batch.outputs[output].axes;
  const Dims& batch_shape = any_batch.outputs[output].info.shape;
  const Dims& item_shape = one_item.outputs[output].info.shape;
  const int rank = static_cast<int>(item_shape.size());
  const auto is_tied = [&](int axis) {
    return IsTiedToInputBatch(axes[axis], any_batch, signature);
  };

  if (batch_shape.size() == item_shape.size()) {
    for (int axis = 0; axis < rank; ++axis) {
      if (item_shape[axis] == 1 && is_tied(axis)) return axis;
    }
    // The first walk may have lost the tie. The axis must then at least be dynamic.
    for (int axis = 0; axis < rank; ++axis) {
      if (item_shape[axis] == 1 && !batch_shape[axis].is_number()) return axis;
    }
    // The second walk may have lost the size.
    for (int axis = 0; axis < rank; ++axis) {
      if (!item_shape[axis].is_number() && is_tied(axis)) return axis;
    }
  }
  // A model that was exported with a fixed batch size of 1 shows nothing but that size.
  for (int axis = 0; axis < rank; ++axis) {
    if (item_shape[axis] == 1) return axis;
  }
  return std::nullopt;
}

// Returns the sizes of the ambiguous inputs, which have several dynamic axes that could each be the
// sequence. It leaves out any size that is the sequence length of another input.
Dims AmbiguousInputSizes(const AxisFlow& one_item, const Signature& signature) {
  Dims sequence_lengths;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    if (spec.sequence_axis && spec.has_rank)
      sequence_lengths.push_back(one_item.inputs[i].info.shape[*spec.sequence_axis]);
  }
  Dims sizes;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    if (!signature.inputs[i].ambiguous) continue;
    for (const Dim& size : one_item.inputs[i].info.shape) {
      if (std::ranges::count(sequence_lengths, size) == 0) sizes.push_back(size);
    }
  }
  return sizes;
}

// Returns the axes, other than the batch axis, whose sizes vary with `source`.
std::vector<int> AxesVaryingWith(Dim::Source source, DimSpan shape, std::optional<int> batch_axis) {
  std::vector<int> axes;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != batch_axis && (shape[axis].sources() & source) != 0) axes.push_back(axis);
  }
  return axes;
}

// Sets the output's `sequence_axis`, or marks the output as `ambiguous`, or does neither if no axis
// varies. `item` describes the output for a batch of one.
void ChooseSequenceAxis(const ValueInfo& item, DimSpan ambiguous_sizes, TensorSpec& spec) {
  if (!item.has_rank) {
    spec.ambiguous = true;
    return;
  }
  // An axis that follows the inputs' lengths is preferred to one whose size depends on data.
  std::vector<int> candidates = AxesVaryingWith(Dim::kSequence, item.shape, spec.batch_axis);
  if (candidates.empty()) candidates = AxesVaryingWith(Dim::kData, item.shape, spec.batch_axis);
  if (candidates.empty()) return;

  // An unknown size does not even equal itself, so it makes the output ambiguous too.
  const Dim& length = item.shape[candidates[0]];
  const bool sizes_differ =
      std::ranges::any_of(candidates, [&](int axis) { return item.shape[axis] != length; });
  // An axis that was ambiguous in an input is just as ambiguous in an output.
  const bool was_ambiguous = std::ranges::count(ambiguous_sizes, length) > 0;
  spec.ambiguous = sizes_differ || was_ambiguous;
  if (!spec.ambiguous) spec.sequence_axis = candidates[0];
}

// Finds the axis of a slice such as x[:, -1:]. Shape inference leaves it dynamic, because an empty
// sequence gives it size 0, but the walk gives it size 1.
std::optional<int> FindSingleStepAxis(const Shape& inferred, const ValueInfo& walked,
                                      std::optional<int> batch_axis) {
  for (int axis = 0; axis < std::ssize(inferred) && axis < walked.rank(); ++axis) {
    const bool is_dynamic = inferred[axis] == TensorSpec::kDynamic;
    if (is_dynamic && axis != batch_axis && walked.shape[axis] == 1) return axis;
  }
  return std::nullopt;
}

}  // namespace

void ChooseOutputAxes(const AxisFlow& any_batch, const AxisFlow& one_item, const Settings& settings,
                      Signature& signature) {
  const Dims ambiguous_sizes = AmbiguousInputSizes(one_item, signature);
  const bool inputs_have_batch = std::ranges::any_of(
      signature.inputs, [](const TensorSpec& input) { return input.batch_axis.has_value(); });
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    TensorSpec& spec = signature.outputs[i];
    const ValueInfo& item = one_item.outputs[i].info;
    const Shape inferred = spec.shape;
    if (!spec.has_rank && item.has_rank) {
      spec.has_rank = true;
      spec.shape.assign(item.rank(), TensorSpec::kDynamic);
    }

    if (inputs_have_batch) spec.batch_axis = FindBatchAxis(any_batch, one_item, signature, i);
    ApplySetting(settings.batch_axes, spec, spec.batch_axis);

    const bool has_setting = ApplySetting(settings.sequence_axes, spec, spec.sequence_axis);
    if (has_setting) continue;
    ChooseSequenceAxis(item, ambiguous_sizes, spec);
    if (!spec.sequence_axis && !spec.ambiguous) {
      spec.sequence_axis = FindSingleStepAxis(inferred, any_batch.outputs[i].info, spec.batch_axis);
    }
  }
}

}  // namespace ragtime
