#include "server/api/batch_split.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/items.h"
#include "engine/model/padded_input.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

using SplitOrError = absl::StatusOr<std::unique_ptr<BatchSplit>>;

absl::Status CheckHasSequenceAxis(const TensorSpec& spec) {
  if (spec.sequence_axis) return absl::OkStatus();
  return Invalid("output {:?} has no sequence axis, and so no mask", spec.name);
}

// Each row is an item, without its padding. The results are padded again.
class CutRowsSplit : public BatchSplit {
 public:
  // The reply is like that of Predict: each output starts with the batch axis, and has its mask.
  static SplitOrError ByLengths(const Model& model, const ConfigSignature& config_signature,
                                const Item& tensors, const Tensor& lengths) {
    RAGTIME_ASSIGN_OR_RETURN(CutRows rows, CutToLengths(model, tensors, lengths, kLengthsInput));
    const Traits traits = {
        .inferences = std::ssize(rows.items), .of_sequences = true, .always_sends_masks = true};
    return std::make_unique<CutRowsSplit>(config_signature, std::move(rows), traits,
                                          /*batch_first=*/true);
  }

  // The reply has the outputs and the shapes that running the batch whole would give.
  static SplitOrError ByMask(const Model& model, const ConfigSignature& config_signature,
                             const Item& tensors, const Mask& mask) {
    RAGTIME_ASSIGN_OR_RETURN(CutRows rows, CutByMask(model, tensors, mask));
    const int64_t count = std::ssize(rows.items);
    const Traits traits = {.inferences = count, .of_sequences = count > 1};
    return std::make_unique<CutRowsSplit>(config_signature, std::move(rows), traits,
                                          /*batch_first=*/false);
  }

  CutRowsSplit(const ConfigSignature& config_signature, CutRows rows, Traits traits,
               bool batch_first)
      : BatchSplit(config_signature, std::move(rows.items), traits),
        min_shapes_(std::move(rows.min_shapes)),
        batch_first_(batch_first) {}

  absl::Status CheckHasMask(int output, std::string_view /*mask_name*/) const override {
    return CheckHasSequenceAxis(spec(output));
  }

  absl::StatusOr<PaddedOutput> Join(int output, std::vector<Tensor> results,
                                    bool /*expects_padding*/) const override {
    const Shape& min_shape = min_shapes_[config_signature().ModelOutput(output)];
    return PaddedOutput::Of(spec(output), std::move(results),
                            {.batch_first = batch_first_, .min_shape = min_shape});
  }

 private:
  const std::vector<Shape> min_shapes_;  // For each of the model's outputs.
  const bool batch_first_;
};

// Each index of the first axis is an item, as it was sent.
class RowSplit : public BatchSplit {
 public:
  // If the rows' results might not add up to the batch's result, the batch must run whole. A model
  // that takes only one row leaves no such choice.
  static bool Suits(const Signature& signature) {
    const auto takes_one_row = [](const TensorSpec& input) {
      return !input.shape.empty() && input.shape[0] == 1;
    };
    return signature.splits_into_rows || std::ranges::any_of(signature.inputs, takes_one_row);
  }

  static SplitOrError Of(const Model& model, const ConfigSignature& config_signature,
                         const Item& tensors, int64_t rows) {
    std::vector<Item> items(rows);
    for (int64_t row = 0; row < rows; ++row) {
      for (const Tensor& tensor : tensors) items[row].push_back(tensor.Row(row));
    }
    RAGTIME_RETURN_IF_ERROR(CheckItem(model, items[0], ""));  // All rows have the same shapes.
    return std::make_unique<RowSplit>(config_signature, std::move(items), rows);
  }

  RowSplit(const ConfigSignature& config_signature, std::vector<Item> items, int64_t rows)
      : BatchSplit(config_signature, std::move(items),
                   {.inferences = rows, .of_sequences = rows > 1}) {}

  absl::Status CheckHasMask(int output, std::string_view /*mask_name*/) const override {
    return CheckHasSequenceAxis(BatchFirstSpec(output));
  }

  absl::StatusOr<PaddedOutput> Join(int output, std::vector<Tensor> results,
                                    bool expects_padding) const override {
    for (Tensor& result : results) result = config_signature().RestoreBatchAxis(output, result);
    if (!expects_padding) RAGTIME_RETURN_IF_ERROR(CheckSameShapes(results));
    return PaddedOutput::Of(BatchFirstSpec(output), std::move(results), {});
  }

 private:
  // A client that does not expect padding could not tell it from real values.
  static absl::Status CheckSameShapes(const std::vector<Tensor>& rows) {
    for (const Tensor& row : rows) {
      if (row.shape() == rows[0].shape()) continue;
      return Invalid(
          "the model takes one row at a time, and the rows' results have the shapes {} and {}. Ask "
          "for this output's mask, or send the parameter padding_value, to have them padded",
          ToString(rows[0].shape()), ToString(row.shape()));
    }
    return absl::OkStatus();
  }

  // max_batch_size makes the first axis the batch axis, whatever the model's own axes are.
  TensorSpec BatchFirstSpec(int output) const {
    TensorSpec batch_first = spec(output);
    batch_first.batch_axis = 0;
    if (batch_first.sequence_axis == 0) batch_first.sequence_axis.reset();
    return batch_first;
  }
};

// The tensors are one item, and its results are the reply.
class WholeBatch : public BatchSplit {
 public:
  static SplitOrError Of(const Model& model, const ConfigSignature& config_signature,
                         Item tensors) {
    RAGTIME_RETURN_IF_ERROR(CheckItem(model, tensors, ""));
    const int64_t rows = config_signature.CountRows(tensors);
    std::vector<Item> items;
    items.push_back(std::move(tensors));
    return std::make_unique<WholeBatch>(config_signature, std::move(items), rows);
  }

  WholeBatch(const ConfigSignature& config_signature, std::vector<Item> items, int64_t rows)
      : BatchSplit(config_signature, std::move(items), {.inferences = rows, .pads_outputs = false}),
        rows_(rows) {}

  absl::Status CheckHasMask(int output, std::string_view mask_name) const override {
    RAGTIME_RETURN_IF_ERROR(CheckHasSequenceAxis(spec(output)));
    return Invalid("output {:?} needs the input {:?}, or the setting lengths_from", mask_name,
                   kLengthsInput);
  }

  absl::StatusOr<PaddedOutput> Join(int output, std::vector<Tensor> results,
                                    bool /*expects_padding*/) const override {
    Tensor& result = results[0];
    if (rows_ == 1) result = config_signature().RestoreBatchAxis(output, result);
    return PaddedOutput::OfWholeBatch(std::move(result));
  }

 private:
  const int64_t rows_;
};

}  // namespace

bool BatchSplit::CutsRows(const Model& model, const Tensor& lengths) {
  return lengths.present() || model.signature().lengths_from.has_value();
}

SplitOrError BatchSplit::Make(const Model& model, const ConfigSignature& config_signature,
                              Item tensors, const Tensor& lengths, int64_t max_items) {
  const Signature& signature = model.signature();
  if (lengths.present()) {
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(lengths.size(), max_items));
    return CutRowsSplit::ByLengths(model, config_signature, tensors, lengths);
  }
  if (signature.lengths_from) {
    const Mask& mask = signature.masks[*signature.lengths_from];
    const int64_t rows = tensors[mask.input].shape()[*signature.inputs[mask.input].batch_axis];
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(rows, max_items));
    // An empty batch has no rows to cut, and runs as it would without the setting.
    if (rows > 0) return CutRowsSplit::ByMask(model, config_signature, tensors, mask);
  }
  if (config_signature.has_max_batch_size() && !tensors.empty() && RowSplit::Suits(signature)) {
    const int64_t rows = config_signature.CountRows(tensors);
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(rows, max_items));
    return RowSplit::Of(model, config_signature, tensors, rows);
  }
  return WholeBatch::Of(model, config_signature, std::move(tensors));
}

}  // namespace ragtime
