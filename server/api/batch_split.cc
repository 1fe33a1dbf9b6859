#include "server/api/batch_split.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/items.h"
#include "engine/model/padded_input.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

// Where the rows' results might not add up to the batch's, the batch runs whole, if it can.
bool RunsRowByRow(const Signature& signature) {
  const auto takes_one_row = [](const TensorSpec& spec) {
    return !spec.shape.empty() && spec.shape[0] == 1;
  };
  return signature.splits_into_rows || std::ranges::any_of(signature.inputs, takes_one_row);
}

}  // namespace

absl::StatusOr<BatchSplit> BatchSplit::Make(const Model& model, Item tensors, const Tensor& lengths,
                                            bool has_max_batch_size, int64_t max_items) {
  const Signature& signature = model.signature();
  const auto of_rows = [](Kind kind, absl::StatusOr<CutRows> rows) -> absl::StatusOr<BatchSplit> {
    RAGTIME_RETURN_IF_ERROR(rows.status());
    return BatchSplit{kind, std::move(rows->items), std::move(rows->least_shapes)};
  };
  if (lengths.present()) {
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(lengths.size(), max_items));
    return of_rows(kLengths, CutToLengths(model, tensors, lengths, kLengthsInput));
  }
  if (signature.lengths_from) {
    const Mask& mask = signature.masks[*signature.lengths_from];
    const int64_t rows = tensors[mask.input].shape()[*signature.inputs[mask.input].batch_axis];
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(rows, max_items));
    if (rows > 0) return of_rows(kMask, CutByMask(model, tensors, mask));
  }

  BatchSplit split;
  if (has_max_batch_size && !tensors.empty() && RunsRowByRow(signature)) {
    const int64_t rows = tensors[0].shape()[0];
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(rows, max_items));
    split = {.kind = kRows, .items = std::vector<Item>(rows)};
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& tensor : tensors) split.items[row].push_back(tensor.Row(row));
    }
  } else {
    split.items.push_back(std::move(tensors));
  }
  RAGTIME_RETURN_IF_ERROR(CheckItem(model, split.items[0], ""));  // All have the same shapes.
  return split;
}

}  // namespace ragtime
