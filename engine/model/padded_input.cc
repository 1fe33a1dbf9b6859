#include "engine/model/padded_input.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/item_masks.h"
#include "engine/model/items.h"
#include "engine/tensor/padding.h"
#include "engine/tensor/strides.h"
#include "engine/tensor/strings.h"

namespace ragtime {
namespace {

absl::Status CheckRows(const TensorSpec& spec, const Tensor& tensor, int64_t count,
                       std::string_view source) {
  if (std::max(spec.batch_axis, spec.sequence_axis) >= tensor.rank()) {
    return Invalid("shape {} lacks its batch or its sequence axis", ToString(tensor.shape()));
  }
  if (spec.batch_axis && tensor.shape()[*spec.batch_axis] != count) {
    return Invalid("it has {} sequences, but {:?} has {}", tensor.shape()[*spec.batch_axis], source,
                   count);
  }
  return absl::OkStatus();
}

// Returns one row. The batch axis `axis` stays, with size 1.
absl::StatusOr<Tensor> RowOf(const Tensor& whole, int axis, int64_t row) {
  if (axis == 0) return whole.Row(row);
  Shape shape = whole.shape();
  shape[axis] = 1;
  const int64_t bytes = ElementBytes(whole.dtype());
  const Strides strides = DenseStrides(whole.shape());
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(whole.dtype(), shape, heap));
  CopyStrided(shape, bytes, whole.data() + row * strides[axis] * bytes, strides,
              copy.mutable_data(), DenseStrides(shape));
  return WithOwnStrings(copy, heap);
}

// Makes an item of each of the `count` rows. All items share the inputs that have no batch axis.
// `source` names the input that gave the count, for errors.
absl::StatusOr<std::vector<Item>> SplitRows(const Signature& signature, const Item& tensors,
                                            int64_t count, std::string_view source) {
  RAGTIME_RETURN_IF_ERROR(signature.CheckBatchAxes());
  const bool has_batch = std::ranges::any_of(
      signature.inputs, [](const TensorSpec& spec) { return spec.batch_axis.has_value(); });
  if (!has_batch && count != 1) {
    return Invalid("no input has a batch axis, but {:?} has {} sequences", source, count);
  }
  std::vector<Item> items(count, tensors);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorSpec& spec = signature.inputs[i];
    RAGTIME_RETURN_IF_ERROR(
        Within(fmt::format("input {:?}", spec.name), CheckRows(spec, tensors[i], count, source)));
    if (!spec.batch_axis) continue;
    for (int64_t row = 0; row < count; ++row) {
      RAGTIME_ASSIGN_OR_RETURN(items[row][i], RowOf(tensors[i], *spec.batch_axis, row));
    }
  }
  return items;
}

// Fails unless all the inputs to be cut have one width, and no length is past that width.
absl::Status CheckLengthsFit(const Signature& signature, const SequenceAxes& axes,
                             const Item& tensors, const Tensor& lengths, std::string_view source) {
  const auto name_at = [&](InputAxis at) { return signature.inputs[at.input].name; };
  const auto width_at = [&](InputAxis at) { return tensors[at.input].shape()[at.axis]; };
  const InputAxis first = std::ranges::min(axes.inputs, {}, &InputAxis::input);
  for (const InputAxis at : axes.inputs) {
    if (width_at(at) == width_at(first)) continue;
    return Invalid("input {:?} has {} steps, but input {:?} has {}, and {:?} is for both",
                   name_at(at), width_at(at), name_at(first), width_at(first), source);
  }
  if (const absl::Status status = CheckLengths(lengths, width_at(first)); !status.ok()) {
    return Invalid("input {:?}, {} of {:?}", source, MessageOf(status), name_at(first));
  }
  return absl::OkStatus();
}

absl::Status CheckItems(const Model& model, const std::vector<Item>& items) {
  for (int64_t row = 0; row < std::ssize(items); ++row) {
    RAGTIME_RETURN_IF_ERROR(CheckItem(model, items[row], SequenceName(row)));
  }
  return absl::OkStatus();
}

// Grows the output axes that are always as long as the sequence to the width of `uncut`.
void WidenWholeAxes(const Signature& signature, const SequenceAxes& axes, const Item& uncut,
                    std::vector<Shape>& shapes) {
  if (shapes.empty()) {
    for (const TensorSpec& spec : signature.outputs) shapes.emplace_back(spec.shape.size());
  }
  const int64_t width = uncut[axes.inputs[0].input].shape()[axes.inputs[0].axis];
  for (const SequenceAxes::OutputAxis& each : axes.outputs) {
    int64_t& size = shapes[each.output][each.axis];
    if (each.is_whole) size = std::max(size, width);
  }
}

// Whether some output's size may depend on the sequence's length without being equal to it, as it
// does after a strided convolution.
bool NeedsShapeInference(const Signature& signature, const SequenceAxes& axes) {
  return !axes.unaligned_outputs.empty() ||
         !std::ranges::all_of(axes.outputs, &SequenceAxes::OutputAxis::is_whole) ||
         std::ranges::any_of(signature.outputs, &TensorSpec::ambiguous);
}

}  // namespace

absl::StatusOr<CutRows> CutToLengths(const Model& model, const Item& tensors, const Tensor& lengths,
                                     std::string_view source) {
  const Signature& signature = model.signature();
  if (lengths.rank() != 1 || lengths.size() == 0 || !kIntegers.Has(lengths.dtype())) {
    return Invalid("input {:?} is {} {}, but must be integers, one for each sequence", source,
                   DTypeName(lengths.dtype()), ToString(lengths.shape()));
  }
  CutRows rows;
  RAGTIME_ASSIGN_OR_RETURN(rows.items, SplitRows(signature, tensors, lengths.size(), source));
  if (!signature.main_axes.ok()) {
    return Invalid("{:?} cannot be used: {}", source, MessageOf(signature.main_axes.status()));
  }
  const SequenceAxes& axes = *signature.main_axes;
  RAGTIME_RETURN_IF_ERROR(CheckLengthsFit(signature, axes, tensors, lengths, source));

  WidenWholeAxes(signature, axes, tensors, rows.min_shapes);
  for (int64_t row = 0; row < lengths.size(); ++row) {
    for (const InputAxis at : axes.inputs) {
      Tensor& tensor = rows.items[row][at.input];
      RAGTIME_ASSIGN_OR_RETURN(tensor, FirstSteps(tensor, at.axis, lengths.IntAt(row)));
    }
  }
  RAGTIME_RETURN_IF_ERROR(CheckItems(model, rows.items));
  return rows;
}

absl::StatusOr<CutRows> CutByMask(const Model& model, const Item& tensors, const Mask& mask) {
  const TensorSpec& spec = model.signature().inputs[mask.input];
  const int64_t count = tensors[mask.input].shape()[*spec.batch_axis];
  CutRows rows;
  RAGTIME_ASSIGN_OR_RETURN(rows.items, SplitRows(model.signature(), tensors, count, spec.name));
  WidenToUncut(model, mask.axes, rows.items[0], rows.min_shapes);
  for (Item& item : rows.items) {
    const std::vector<bool> real = ReadMask(model.signature(), mask, item);
    RAGTIME_RETURN_IF_ERROR(CutPadding(model, mask, real, item).status());
  }
  RAGTIME_RETURN_IF_ERROR(CheckItems(model, rows.items));
  return rows;
}

void WidenToUncut(const Model& model, const SequenceAxes& axes, const Item& uncut,
                  std::vector<Shape>& shapes) {
  WidenWholeAxes(model.signature(), axes, uncut, shapes);
  if (!NeedsShapeInference(model.signature(), axes)) return;
  // Shape inference gets no values, since a size that depends on the data has no width to keep.
  std::vector<ValueInfo> inputs;
  for (const Tensor& tensor : uncut) {
    ValueInfo& input = inputs.emplace_back(ValueInfo::Of(tensor));
    input.tensor = nullptr;
  }
  Symbols symbols;
  const absl::StatusOr<std::vector<ValueInfo>> outputs = model.plan().Infer(inputs, symbols);
  if (!outputs.ok()) return;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Dims& inferred = (*outputs)[i].shape;
    if (inferred.size() != shapes[i].size()) continue;
    for (size_t axis = 0; axis < inferred.size(); ++axis) {
      if (!inferred[axis].is_number()) continue;
      shapes[i][axis] = std::max(shapes[i][axis], inferred[axis].number());
    }
  }
}

}  // namespace ragtime
