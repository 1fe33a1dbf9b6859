#include "engine/model/items.h"

#include <algorithm>
#include <set>

#include "base/status.h"
#include "engine/model/fill_in.h"
#include "engine/model/padded_input.h"

namespace ragtime {
namespace {

bool IsPerRequest(const TensorSpec& spec) { return spec.has_rank && spec.shape.empty(); }

// Returns advice for a sequence of the wrong shape, if that shape would fit with another batch
// axis.
std::string AdviseOnBatchAxis(const TensorSpec& spec, const Tensor& sequence) {
  if (spec.batch_axis && spec.Check(sequence, spec.shape).ok()) {
    return ". Send sequences without the batch axis or, if the model has none, give it the setting "
           "batch_axis=none";
  }
  for (int axis = 0; axis < std::ssize(spec.shape); ++axis) {
    Shape others = spec.shape;
    others.erase(others.begin() + axis);
    if (std::abs(spec.shape[axis]) != 1 || !spec.Check(sequence, others).ok()) continue;
    return fmt::format(
        ". If axis {} of the model's {} is its batch axis, give it the setting batch_axis:{}={}",
        axis, ToString(spec.shape), spec.name, axis);
  }
  return "";
}

absl::StatusOr<Tensor> WithBatchAxis(const TensorSpec& spec, const Tensor& sequence) {
  if (const absl::Status status = spec.Check(sequence, spec.SequenceShape()); !status.ok()) {
    return Invalid("{}{}", MessageOf(status), AdviseOnBatchAxis(spec, sequence));
  }
  if (!spec.batch_axis) return sequence;
  Shape shape = sequence.shape();
  if (*spec.batch_axis > sequence.rank()) {
    return Invalid("shape {} has no room for batch axis {}", ToString(shape), *spec.batch_axis);
  }
  shape.insert(shape.begin() + *spec.batch_axis, 1);
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  return sequence.Reshaped(std::move(shape));
}

absl::StatusOr<size_t> CountSequences(const std::vector<TensorSpec>& specs,
                                      const std::vector<std::vector<Tensor>>& sequences) {
  const auto most = std::ranges::max_element(sequences, {}, &std::vector<Tensor>::size);
  if (most == sequences.end() || most->empty()) return Invalid("the request has no sequences");
  for (size_t i = 0; i < specs.size(); ++i) {
    const size_t count = sequences[i].size();
    if (count == 0 || count == most->size() || (count == 1 && IsPerRequest(specs[i]))) continue;
    return Invalid("input {:?} has {} sequences, but input {:?} has {}", specs[i].name, count,
                   specs[most - sequences.begin()].name, most->size());
  }
  return most->size();
}

// Cuts the trailing padding off each item, and records the padding that remains.
absl::Status ApplyMasks(const Model& model, SequenceItems& result) {
  const Signature& signature = model.signature();
  if (!signature.heeds_masks || signature.masks.empty()) return absl::OkStatus();

  // A request's padded items mostly have the same shapes, and each set of shapes is inferred once.
  std::set<std::pair<const Mask*, std::vector<Shape>>> widened;
  const auto widen_outputs = [&](const Mask& mask, const Item& uncut) {
    std::vector<Shape> shapes;
    std::ranges::transform(uncut, std::back_inserter(shapes), &Tensor::shape);
    const bool is_new = widened.emplace(&mask, std::move(shapes)).second;
    if (is_new) WidenToUncut(model, mask.axes, uncut, result.min_shapes);
  };

  std::vector<ItemMasks> masks;
  for (Item& item : result.items) {
    const Item uncut = item;
    std::vector<std::vector<bool>> readings = ReadMasks(signature, item);
    for (size_t i = 0; i < signature.masks.size(); ++i) {
      const Mask& mask = signature.masks[i];
      RAGTIME_ASSIGN_OR_RETURN(const bool was_cut, CutPadding(model, mask, readings[i], item));
      if (!was_cut) continue;
      widen_outputs(mask, uncut);
      readings = ReadMasks(signature, item);  // The cut shortened this mask, and maybe others.
    }
    masks.emplace_back(signature, item, std::move(readings));
  }
  if (!std::ranges::all_of(masks, &ItemMasks::empty)) result.masks = std::move(masks);
  return absl::OkStatus();
}

}  // namespace

std::string SequenceName(int64_t index) { return fmt::format("sequence {}", index); }

absl::Status CheckItem(const Model& model, const Item& item, std::string_view name) {
  for (size_t i = 0; i < item.size(); ++i) {
    const TensorSpec& spec = model.signature().inputs[i];
    if (const absl::Status status = spec.Check(item[i], spec.shape); !status.ok()) {
      return Within(fmt::format("input {:?}{}{}", spec.name, name.empty() ? "" : ", ", name),
                    status);
    }
  }
  return model.CheckLength(item, name);
}

absl::StatusOr<SequenceItems> ItemsFromSequences(const Model& model,
                                                 std::vector<std::vector<Tensor>> sequences) {
  const std::vector<TensorSpec>& specs = model.signature().inputs;
  RAGTIME_RETURN_IF_ERROR(model.signature().CheckBatchAxes());
  RAGTIME_ASSIGN_OR_RETURN(const size_t count, CountSequences(specs, sequences));
  SequenceItems result = {std::vector<Item>(count, Item(specs.size()))};
  for (size_t i = 0; i < specs.size(); ++i) {
    for (size_t n = 0; n < count && !sequences[i].empty(); ++n) {
      absl::StatusOr<Tensor> tensor =
          WithBatchAxis(specs[i], sequences[i][n % sequences[i].size()]);
      if (!tensor.ok()) {
        return Within(fmt::format("input {:?}, sequence {}", specs[i].name, n), tensor.status());
      }
      result.items[n][i] = *std::move(tensor);
    }
  }
  for (size_t i = 0; i < specs.size(); ++i) {
    if (!sequences[i].empty()) continue;
    if (!CanFillIn(specs[i])) return Invalid("input {:?} is missing", specs[i].name);
    result.filled_in.push_back(specs[i].name);
  }
  for (size_t n = 0; n < count && !result.filled_in.empty(); ++n) {
    RAGTIME_RETURN_IF_ERROR(FillIn(model.signature(), result.items[n], SequenceName(n)));
  }
  RAGTIME_RETURN_IF_ERROR(ApplyMasks(model, result));
  for (int64_t n = 0; n < std::ssize(result.items); ++n) {
    RAGTIME_RETURN_IF_ERROR(model.CheckLength(result.items[n], SequenceName(n)));
  }
  return result;
}

}  // namespace ragtime
