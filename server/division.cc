#include "server/division.h"

#include "base/status.h"
#include "engine/model/items.h"
#include "engine/model/padded_input.h"
#include "server/wire.h"

namespace ragtime {

absl::StatusOr<Division> Division::Make(const Model& model, Item tensors, Tensor lengths,
                                        bool has_max_batch_size, int64_t max_items) {
  Division division = {.kind = lengths.present() ? kLengths : kWhole};
  std::string_view source = kLengthsInput;
  if (const std::optional<int> mask = model.signature().lengths_from; mask && !lengths.present()) {
    const Port& port = model.signature().inputs[*mask];
    const int64_t rows = tensors[*mask].shape()[*port.batch_axis];
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(rows, max_items));
    RAGTIME_ASSIGN_OR_RETURN(lengths, LengthsFromMask(port, tensors[*mask]));
    source = port.name;
    if (rows > 0) division.kind = kMask;
  }

  if (division.kind != kWhole) {
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(lengths.size(), max_items));
    RAGTIME_ASSIGN_OR_RETURN(const PaddedInput padded, PaddedInput::Of(model, std::move(tensors),
                                                                       std::move(lengths), source));
    RAGTIME_ASSIGN_OR_RETURN(division.items, padded.Items());
    division.least_shapes = padded.LeastShapes(/*all_axes=*/division.kind == kMask);
    return division;
  }

  if (has_max_batch_size && !tensors.empty()) {
    const int64_t rows = tensors[0].shape()[0];
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(rows, max_items));
    division = {.kind = kRows, .items = std::vector<Item>(rows)};
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& tensor : tensors) division.items[row].push_back(tensor.Row(row));
    }
  } else {
    division.items.push_back(std::move(tensors));
  }
  RAGTIME_RETURN_IF_ERROR(CheckItem(model, division.items[0], ""));  // All have the same shapes.
  return division;
}

}  // namespace ragtime
