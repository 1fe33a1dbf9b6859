#include "engine/model/padded_input.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/items.h"
#include "engine/tensor/padding.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

absl::Status CheckRows(const Port& port, const Tensor& tensor, int64_t count,
                       std::string_view source) {
  if (port.ambiguous) {
    return Invalid("several of its axes vary, so the setting sequence_axis:{} must name one",
                   port.name);
  }
  if (std::max(port.batch_axis, port.sequence_axis) >= tensor.rank()) {
    return Invalid("shape {} lacks its batch or its sequence axis", ToString(tensor.shape()));
  }
  if (port.sequence_axis && !port.batch_axis && count != 1) {
    return Invalid("it has no batch axis, but {:?} has {} sequences", source, count);
  }
  if (port.batch_axis && tensor.shape()[*port.batch_axis] != count) {
    return Invalid("it has {} sequences, but {:?} has {}", tensor.shape()[*port.batch_axis], source,
                   count);
  }
  return absl::OkStatus();
}

// Whether the output has an axis that varies otherwise than by being as long as the input.
bool VariesOtherwise(const Port& port) {
  for (int axis = 0; axis < std::ssize(port.shape); ++axis) {
    if (port.shape[axis] != Port::kDynamic || axis == port.batch_axis) continue;
    if (std::ranges::count(port.input_length_axes, axis) == 0) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Tensor> LengthsFromMask(const Port& port, const Tensor& mask) {
  const Strides strides = DenseStrides(mask.shape());
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(Tensor lengths,
                           Tensor::Allocate(DType::kInt64, {mask.shape()[*port.batch_axis]}, heap));
  const int64_t width = mask.shape()[*port.sequence_axis];
  for (int64_t row = 0, rows = lengths.size(); row < rows; ++row) {
    const auto at = [&](int64_t step) {
      return mask.DoubleAt(row * strides[*port.batch_axis] + step * strides[*port.sequence_axis]);
    };
    int64_t length = width;
    while (length > 0 && at(length - 1) == 0) --length;
    lengths.mutable_data<int64_t>()[row] = length > 0 ? length : width;
  }
  return lengths;
}

absl::StatusOr<PaddedInput> PaddedInput::Of(const Model& model, Item tensors, Tensor lengths,
                                            std::string_view source) {
  if (lengths.rank() != 1 || lengths.size() == 0 || !kIntegers.Has(lengths.dtype())) {
    return Invalid("input {:?} is {} {}, but must be integers, one for each sequence", source,
                   DTypeName(lengths.dtype()), ToString(lengths.shape()));
  }
  PaddedInput padded(model, std::move(tensors), std::move(lengths));
  const Port* first = nullptr;
  for (size_t i = 0; i < padded.tensors_.size(); ++i) {
    const Port& port = model.signature().inputs[i];
    const Tensor& tensor = padded.tensors_[i];
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("input {:?}", port.name),
                                   CheckRows(port, tensor, padded.lengths_.size(), source)));
    if (!port.sequence_axis) continue;
    const int64_t width = tensor.shape()[*port.sequence_axis];
    if (first != nullptr && width != padded.width_) {
      return Invalid("input {:?} has {} steps, but input {:?} has {}, and {:?} is for both",
                     port.name, width, first->name, padded.width_, source);
    }
    if (first == nullptr) first = &port;
    padded.width_ = width;
  }
  if (first == nullptr) return Invalid("no input has a sequence axis for {:?} to cut", source);
  if (const absl::Status status = CheckLengths(padded.lengths_, padded.width_); !status.ok()) {
    return Invalid("input {:?}, {} of {:?}", source, MessageOf(status), first->name);
  }
  return padded;
}

absl::StatusOr<std::vector<Item>> PaddedInput::Items() const {
  Arena heap;
  std::vector<Item> items(lengths_.size(), tensors_);
  for (int input = 0; input < std::ssize(tensors_); ++input) {
    const Port& port = model_.signature().inputs[input];
    if (!port.batch_axis && !port.sequence_axis) continue;  // All items share it.
    const Tensor& whole = tensors_[input];
    const int64_t bytes = ElementBytes(whole.dtype());
    const Strides strides = DenseStrides(whole.shape());
    const int64_t row_bytes = port.batch_axis ? strides[*port.batch_axis] * bytes : 0;
    for (int64_t row = 0; row < std::ssize(items); ++row) {
      const Shape shape = ItemShape(input, lengths_.IntAt(row));
      Tensor& cut = items[row][input];
      if (port.batch_axis == 0 && port.sequence_axis.value_or(1) == 1) {
        cut = whole.Row(row).Reshaped(shape);
        continue;
      }
      RAGTIME_ASSIGN_OR_RETURN(cut, Tensor::Allocate(whole.dtype(), shape, heap));
      CopyStrided(shape, bytes, whole.data() + row * row_bytes, strides, cut.mutable_data(),
                  DenseStrides(shape));
    }
  }
  for (int64_t row = 0; row < std::ssize(items); ++row) {
    RAGTIME_RETURN_IF_ERROR(CheckItem(model_, items[row], SequenceName(row)));
  }
  return items;
}

std::vector<Shape> PaddedInput::LeastShapes(bool all_axes) const {
  const std::vector<Port>& ports = model_.signature().outputs;
  std::vector<Shape> shapes;
  for (const Port& port : ports) {
    Shape& shape = shapes.emplace_back(port.shape.size());
    for (const int axis : port.input_length_axes) shape[axis] = width_;
  }
  if (!all_axes || std::ranges::none_of(ports, VariesOtherwise)) return shapes;

  std::vector<Fact> uncut;
  for (int input = 0; input < std::ssize(tensors_); ++input) {
    const Shape shape = ItemShape(input, width_);
    uncut.push_back({.dtype = tensors_[input].dtype(), .shape = Dims(shape.begin(), shape.end())});
  }
  Symbols symbols;
  const absl::StatusOr<std::vector<Fact>> facts = model_.plan().Infer(uncut, symbols);
  for (size_t i = 0; facts.ok() && i < shapes.size(); ++i) {
    shapes[i].clear();
    for (const Dim& size : (*facts)[i].shape)
      shapes[i].push_back(size.is_number() ? size.number() : 0);
  }
  return shapes;
}

Shape PaddedInput::ItemShape(int input, int64_t length) const {
  const Port& port = model_.signature().inputs[input];
  Shape shape = tensors_[input].shape();
  if (port.batch_axis) shape[*port.batch_axis] = 1;
  if (port.sequence_axis) shape[*port.sequence_axis] = length;
  return shape;
}

}  // namespace ragtime
