#include "engine/model/items.h"

#include <algorithm>

#include "base/status.h"
#include "engine/tensor/padding.h"
#include "engine/tensor/strides.h"

namespace ragtime {
namespace {

bool IsPerRequest(const Port& port) { return port.has_rank && port.shape.empty(); }

absl::StatusOr<Tensor> WithBatchAxis(const Port& port, const Tensor& sequence) {
  const absl::Status status = port.Check(sequence, port.SequenceShape());
  if (!status.ok() && port.batch_axis && port.Check(sequence, port.shape).ok()) {
    return Invalid(
        "{}. Send sequences without the batch axis or, if the model has none, give it the "
        "setting batch_axis=none",
        MessageOf(status));
  }
  RAGTIME_RETURN_IF_ERROR(status);
  if (!port.batch_axis) return sequence;
  Shape shape = sequence.shape();
  if (*port.batch_axis > sequence.rank()) {
    return Invalid("shape {} has no room for batch axis {}", ToString(shape), *port.batch_axis);
  }
  shape.insert(shape.begin() + *port.batch_axis, 1);
  RAGTIME_RETURN_IF_ERROR(CheckShape(shape));
  return sequence.Reshaped(std::move(shape));
}

// The given input that a filled-in one takes its shape from.
std::optional<size_t> FindPattern(const std::vector<Port>& ports, const Port& port,
                                  const std::vector<std::vector<Tensor>>& sequences) {
  std::optional<size_t> pattern;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (sequences[i].empty() || ports[i].shape != port.shape) continue;
    if (!pattern || ports[i].name == "input_ids") pattern = i;
  }
  return pattern;
}

absl::StatusOr<Tensor> FillIn(const Port& port, const Shape& shape) {
  Arena heap;
  RAGTIME_ASSIGN_OR_RETURN(const Tensor value,
                           PaddingScalar(port.dtype, port.name == "attention_mask" ? 1 : 0));
  RAGTIME_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(port.dtype, shape, heap));
  CopyBroadcast(value, tensor);
  return tensor;
}

absl::StatusOr<size_t> CountSequences(const std::vector<Port>& ports,
                                      const std::vector<std::vector<Tensor>>& sequences) {
  const auto most = std::ranges::max_element(sequences, {}, &std::vector<Tensor>::size);
  if (most == sequences.end() || most->empty()) return Invalid("the request has no sequences");
  for (size_t i = 0; i < ports.size(); ++i) {
    const size_t count = sequences[i].size();
    if (count == 0 || count == most->size() || (count == 1 && IsPerRequest(ports[i]))) continue;
    return Invalid("input {:?} has {} sequences, but input {:?} has {}", ports[i].name, count,
                   ports[most - sequences.begin()].name, most->size());
  }
  return most->size();
}

}  // namespace

std::string SequenceName(int64_t index) { return fmt::format("sequence {}", index); }

absl::Status CheckItem(const Model& model, const Item& item, std::string_view name) {
  for (size_t i = 0; i < item.size(); ++i) {
    const Port& port = model.signature().inputs[i];
    if (const absl::Status status = port.Check(item[i], port.shape); !status.ok()) {
      return Within(fmt::format("input {:?}{}{}", port.name, name.empty() ? "" : ", ", name),
                    status);
    }
  }
  return model.CheckLength(item, name);
}

bool CanFillIn(const Port& input) {
  return input.name == "attention_mask" || input.name == "token_type_ids";
}

absl::StatusOr<SequenceItems> ItemsFromSequences(const Model& model,
                                                 std::vector<std::vector<Tensor>> sequences) {
  const std::vector<Port>& ports = model.signature().inputs;
  RAGTIME_ASSIGN_OR_RETURN(const size_t count, CountSequences(ports, sequences));
  SequenceItems result = {std::vector<Item>(count, Item(ports.size()))};
  for (size_t i = 0; i < ports.size(); ++i) {
    for (size_t n = 0; n < count && !sequences[i].empty(); ++n) {
      absl::StatusOr<Tensor> tensor =
          WithBatchAxis(ports[i], sequences[i][n % sequences[i].size()]);
      if (!tensor.ok()) {
        return Within(fmt::format("input {:?}, sequence {}", ports[i].name, n), tensor.status());
      }
      result.items[n][i] = *std::move(tensor);
    }
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!sequences[i].empty()) continue;
    const std::optional<size_t> pattern = FindPattern(ports, ports[i], sequences);
    if (!CanFillIn(ports[i]) || !pattern) return Invalid("input {:?} is missing", ports[i].name);
    result.filled_in.push_back(ports[i].name);
    for (Item& item : result.items) {
      RAGTIME_ASSIGN_OR_RETURN(item[i], FillIn(ports[i], item[*pattern].shape()));
    }
  }
  for (int64_t n = 0; n < std::ssize(result.items); ++n) {
    RAGTIME_RETURN_IF_ERROR(model.CheckLength(result.items[n], SequenceName(n)));
  }
  return result;
}

}  // namespace ragtime
