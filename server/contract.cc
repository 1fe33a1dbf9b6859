#include "server/contract.h"

#include <algorithm>

#include "base/status.h"
#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/tensor/padding.h"
#include "server/wire.h"

namespace ragtime {
namespace {

inference::DataType ConfigType(DType dtype) {
  inference::DataType type = inference::TYPE_INVALID;
  inference::DataType_Parse(fmt::format("TYPE_{}", DTypeName(dtype)), &type);
  return type;
}

// The products of the fixed sizes between the dynamic ones. A reshape must keep them.
std::optional<Shape> FixedRuns(Ints shape) {
  Shape runs = {1};
  for (const int64_t size : shape) {
    if (size == Port::kDynamic) {
      runs.push_back(1);
    } else if (size < 0 || __builtin_mul_overflow(runs.back(), size, &runs.back())) {
      return std::nullopt;
    }
  }
  return runs;
}

// Turns a shape that fits the pattern `from` into the pattern `to`. Dynamic sizes carry over in
// order.
absl::StatusOr<Shape> Reshape(const Shape& shape, const Shape& from, Shape to) {
  RAGTIME_RETURN_IF_ERROR(CheckFits(shape, from));
  auto* next = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == Port::kDynamic) {
      *(next = std::find(next, to.end(), Port::kDynamic)) = shape[axis];
    }
  }
  return to;
}

}  // namespace

template <typename Entry>
absl::Status Contract::Apply(const Entry& entry, Port& port, Link& link) const {
  if (entry.data_type() != inference::TYPE_INVALID && entry.data_type() != ConfigType(port.dtype)) {
    return Invalid("it is {}, but the model's is {}", DataType_Name(entry.data_type()),
                   DTypeName(port.dtype));
  }
  const auto with_batch = [&](const auto& sizes) {
    Shape shape(sizes.begin(), sizes.end());
    if (max_batch_size_ > 0) shape.insert(shape.begin(), Port::kDynamic);
    return shape;
  };
  Shape own = port.shape;
  if (max_batch_size_ > 0 && port.has_rank) {
    if (own.empty() || std::abs(own[0]) != 1 || port.batch_axis.value_or(0) != 0) {
      return Invalid("max_batch_size is above 0, but {} does not start with a batch axis",
                     ToString(own));
    }
    port.shape[0] = Port::kDynamic;
  }
  if (max_batch_size_ > 0) {
    port.batch_axis = 0;
    if (port.sequence_axis == 0) port.sequence_axis.reset();
  }
  if (entry.dims().empty()) return absl::OkStatus();

  const Shape shown = with_batch(entry.dims());
  const Shape seen = entry.has_reshape() ? with_batch(entry.reshape().shape()) : shown;
  if (!FixedRuns(shown) || FixedRuns(shown) != FixedRuns(seen)) {
    return Invalid("cannot have shape {} and reshape it to {}", ToString(shown), ToString(seen));
  }
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || std::min(a, b) == Port::kDynamic;
  };
  if (port.has_rank && !std::ranges::equal(seen, own, agree)) {
    return Invalid("its shape is {}, but the model's is {}", ToString(seen), ToString(own));
  }
  if (entry.has_reshape()) link.reshape = seen;
  port.has_rank = true;
  port.shape = shown;
  return absl::OkStatus();
}

absl::StatusOr<Contract> Contract::Make(const Signature& model,
                                        const inference::ModelConfig& config) {
  Contract contract;
  contract.max_batch_size_ = config.max_batch_size();
  for (const auto& entry : config.input()) {
    RAGTIME_RETURN_IF_ERROR(model.FindInput(entry.name()).status());
  }
  for (const auto& entry : config.output()) {
    RAGTIME_RETURN_IF_ERROR(model.FindOutput(entry.name()).status());
  }

  const auto show = [&]<typename Entry>(const std::vector<Port>& own,
                                        const google::protobuf::RepeatedPtrField<Entry>& entries,
                                        bool all, std::vector<Port>& ports,
                                        std::vector<Link>& links) {
    for (int i = 0; i < std::ssize(own); ++i) {
      const auto entry =
          std::ranges::find(entries, own[i].name, [](const Entry& e) { return e.name(); });
      if (entry == entries.end() && !all) continue;
      RAGTIME_RETURN_IF_ERROR(
          Within(Quoted(own[i].name),
                 contract.Apply(entry == entries.end() ? Entry() : *entry,
                                ports.emplace_back(own[i]), links.emplace_back(Link{i}))));
    }
    return absl::OkStatus();
  };
  Signature& shown = contract.signature_;
  RAGTIME_RETURN_IF_ERROR(show(model.inputs, config.input(), true, shown.inputs, contract.inputs_));
  RAGTIME_RETURN_IF_ERROR(show(model.outputs, config.output(), config.output().empty(),
                               shown.outputs, contract.outputs_));
  return contract;
}

absl::StatusOr<Item> Contract::Admit(Item tensors, bool cut) const {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Port& port = signature_.inputs[i];
    const std::string context = fmt::format("input {:?}", port.name);
    if (!tensors[i].present()) return Invalid("{} is missing", context);
    Shape expected = port.shape;
    if (cut && port.batch_axis && port.has_rank && !inputs_[i].reshape)
      expected[*port.batch_axis] = Port::kDynamic;
    RAGTIME_RETURN_IF_ERROR(Within(context, port.Check(tensors[i], expected)));
    if (const std::optional<Shape>& reshape = inputs_[i].reshape) {
      RAGTIME_ASSIGN_OR_RETURN(Shape shape, Reshape(tensors[i].shape(), port.shape, *reshape));
      tensors[i] = tensors[i].Reshaped(std::move(shape));
    }
    if (max_batch_size_ > 0 &&
        (tensors[i].rank() == 0 || tensors[i].shape()[0] != tensors[0].shape()[0])) {
      return Invalid("{}: all inputs must start with a batch axis of one size", context);
    }
  }

  const int64_t rows = max_batch_size_ > 0 && !tensors.empty() ? tensors[0].shape()[0] : 1;
  if (max_batch_size_ > 0 && (rows < 1 || rows > max_batch_size_)) {
    return Invalid("the batch has {} rows, but max_batch_size allows 1 to {}", rows,
                   max_batch_size_);
  }
  return tensors;
}

absl::StatusOr<Shape> Contract::ShownShape(int output, const Shape& shape) const {
  const std::optional<Shape>& reshape = outputs_[output].reshape;
  return reshape ? Reshape(shape, *reshape, signature_.outputs[output].shape) : shape;
}

void Contract::Complete(inference::ModelConfig& config) const {
  const auto list = [&](const std::vector<Port>& ports, auto& entries) {
    for (const Port& port : ports) {
      const auto found =
          std::ranges::find(entries, port.name, [](const auto& e) { return e.name(); });
      auto& entry = found != entries.end() ? *found : *entries.Add();
      entry.set_name(port.name);
      entry.set_data_type(ConfigType(port.dtype));
      if (!entry.dims().empty()) continue;
      if (!port.has_rank) {
        entry.add_dims(Port::kDynamic);
      } else {
        entry.mutable_dims()->Add(port.shape.begin() + (max_batch_size_ > 0 ? 1 : 0),
                                  port.shape.end());
      }
    }
  };
  list(signature_.inputs, *config.mutable_input());
  list(signature_.outputs, *config.mutable_output());
}

}  // namespace ragtime
