#include "server/repository/config_signature.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/tensor/padding.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

template <typename Entry>
using Entries = google::protobuf::RepeatedPtrField<Entry>;

// Triton reports this max_batch_size when it has auto-completed the batching. Ragtime reports it
// too, but does not enforce it.
constexpr int kFilledInMaxBatchSize = 4;

inference::DataType ConfigType(DType dtype) {
  if (dtype == DType::kString) return inference::TYPE_STRING;
  inference::DataType type = inference::TYPE_INVALID;
  const bool is_known = inference::DataType_Parse(fmt::format("TYPE_{}", DTypeName(dtype)), &type);
  return is_known ? type : inference::TYPE_INVALID;
}

// Returns the products of the fixed sizes between the dynamic ones, which a reshape must keep. For
// [2, 3, -1, 4] they are [6, 4]. It returns nothing for an impossible shape.
std::optional<Shape> FixedProducts(Ints shape) {
  Shape products = {1};
  for (const int64_t size : shape) {
    if (size == TensorSpec::kDynamic) {
      products.push_back(1);
    } else if (size < 0 || __builtin_mul_overflow(products.back(), size, &products.back())) {
      return std::nullopt;
    }
  }
  return products;
}

// Turns a shape that fits the pattern `from` into the pattern `to`. Dynamic sizes carry over in
// order.
absl::StatusOr<Shape> Reshape(const Shape& shape, const Shape& from, Shape to) {
  RAGTIME_RETURN_IF_ERROR(CheckFits(shape, from));
  auto* next = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] != TensorSpec::kDynamic) continue;
    next = std::find(next, to.end(), TensorSpec::kDynamic);
    *next = shape[axis];
  }
  return to;
}

bool IsAllOnes(const Shape& shape) {
  return std::ranges::all_of(shape, [](int64_t size) { return size == 1; });
}

// Returns an empty entry if none has this name.
template <typename Entry>
const Entry& EntryNamed(const Entries<Entry>& entries, const std::string& name) {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  return found == entries.end() ? Entry::default_instance() : *found;
}

template <typename Entry>
absl::Status CheckRepeats(const Entries<Entry>& entries) {
  for (const Entry& entry : entries) {
    const Entry& first = EntryNamed(entries, entry.name());
    if (!google::protobuf::util::MessageDifferencer::Equals(first, entry)) {
      return Invalid("{} is listed twice, in different ways", Quoted(entry.name()));
    }
  }
  return absl::OkStatus();
}

// The model's signature has the ranks of a batch of one. Where an output's rank depends on the
// inputs' sizes, only the file can say what it is for other batches.
Signature SignatureForAnyBatch(const Model& model, const OnnxInterface& file) {
  Signature signature = model.signature();
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    if (model.plan().info(model.plan().outputs()[i]).has_rank) continue;
    TensorSpec& spec = signature.outputs[i];
    const auto declared = file.output_shapes.find(spec.name);
    // Some exporters declare a scalar where they do not know the shape.
    spec.has_rank =
        declared != file.output_shapes.end() && (!declared->second.empty() || spec.shape.empty());
    spec.shape = spec.has_rank ? declared->second : Shape();
  }
  return signature;
}

// Whether each tensor starts with a dynamic size, which its entry leaves out if it has any dims.
template <typename Entry>
bool CanBeBatched(const std::vector<TensorSpec>& specs, const Entries<Entry>& entries) {
  return std::ranges::all_of(specs, [&](const TensorSpec& spec) {
    if (spec.shape.empty() || spec.shape[0] != TensorSpec::kDynamic) return false;
    const Entry& entry = EntryNamed(entries, spec.name);
    const int rank = entry.has_reshape() ? entry.reshape().shape_size() : entry.dims_size();
    return entry.dims().empty() || rank + 1 == std::ssize(spec.shape);
  });
}

// Whether Triton's auto-completion would take the first axis for a batch axis.
bool TritonFillsInBatching(const Signature& model, const inference::ModelConfig& config) {
  if (!config.input().empty() && !config.output().empty()) return false;
  return CanBeBatched(model.inputs, config.input()) && CanBeBatched(model.outputs, config.output());
}

// `reshaped` is the shape that the configuration passes to the model, and `own` is the model's
// shape.
absl::Status CheckAgreement(const Shape& reshaped, const Shape& own, bool batched) {
  const auto agree = [](int64_t a, int64_t b) {
    return a == b || std::min(a, b) == TensorSpec::kDynamic;
  };
  if (std::ranges::equal(reshaped, own, agree)) return absl::OkStatus();
  std::string_view advice;
  if (batched && reshaped.size() == own.size() + 1) {
    advice = ". max_batch_size adds the first axis, so leave the batch axis out of dims";
  } else if (!batched && reshaped.size() + 1 == own.size()) {
    advice = ". Unless max_batch_size is above 0, dims include the batch axis";
  }
  return Invalid("its shape is {}, but the model's is {}{}", ToString(reshaped), ToString(own),
                 advice);
}

}  // namespace

std::optional<DType> DTypeOfConfig(inference::DataType type) {
  if (type == inference::TYPE_STRING) return DType::kString;
  return DTypeNamed(std::string(absl::StripPrefix(DataType_Name(type), "TYPE_")));
}

template <typename Entry>
absl::Status ConfigSignature::ApplyEntry(const Entry& entry, TensorSpec& spec,
                                         Mapping& mapping) const {
  if (entry.data_type() != inference::TYPE_INVALID && entry.data_type() != ConfigType(spec.dtype)) {
    return Invalid("it is {}, but the model's is {}", DataType_Name(entry.data_type()),
                   DTypeName(spec.dtype));
  }
  const Shape own = spec.shape;
  if (batched_ && spec.has_rank) {
    if (own.empty() || (own[0] != 1 && own[0] != TensorSpec::kDynamic)) {
      return Invalid("max_batch_size is above 0, but {} does not start with a batch axis",
                     ToString(own));
    }
    spec.shape[0] = TensorSpec::kDynamic;
  }
  if (entry.dims().empty()) {
    // The model's shape stands, except that Triton shows a scalar with an axis of size 1.
    const bool is_scalar = spec.has_rank && own.size() == (batched_ ? 1 : 0);
    if (is_scalar && completion_ == Completion::kTriton) {
      mapping.reshape = spec.shape;
      mapping.reshape_is_implied = true;
      spec.shape.push_back(1);
    }
    return absl::OkStatus();
  }

  const auto with_batch = [&](const auto& sizes) {
    Shape shape(sizes.begin(), sizes.end());
    if (batched_) shape.insert(shape.begin(), TensorSpec::kDynamic);
    return shape;
  };
  // Clients see `dims`. The model sees `reshape`, if the entry has one.
  const Shape shown = with_batch(entry.dims());
  const Shape reshaped = entry.has_reshape() ? with_batch(entry.reshape().shape()) : shown;
  if (!FixedProducts(shown) || FixedProducts(shown) != FixedProducts(reshaped)) {
    return Invalid("cannot have shape {} and reshape it to {}", ToString(shown),
                   ToString(reshaped));
  }
  // Triton has no scalars. It writes them with sizes of 1.
  const bool may_be_scalar =
      spec.has_rank ? own.empty() : std::is_same_v<Entry, inference::ModelOutput>;
  if (may_be_scalar && IsAllOnes(reshaped)) {
    mapping.reshape = Shape();
    mapping.reshape_is_implied = true;
  } else {
    if (spec.has_rank) RAGTIME_RETURN_IF_ERROR(CheckAgreement(reshaped, own, batched_));
    if (entry.has_reshape()) mapping.reshape = reshaped;
  }
  spec.has_rank = true;
  spec.shape = shown;
  return absl::OkStatus();
}

absl::Status ConfigSignature::AddInput(const TensorSpec& own, const inference::ModelInput& entry) {
  if (own.default_value.present()) {
    // Triton refuses both of these too.
    if (!entry.optional()) {
      return Invalid("the model has a value for it, so give it `optional: true`, or leave it out");
    }
    if (batched_) return Invalid("an optional input needs max_batch_size: 0");
    RAGTIME_RETURN_IF_ERROR(Within("its default", own.Check(own.default_value, own.shape)));
  }
  TensorSpec& spec = signature_.inputs.emplace_back(own);
  Mapping& mapping = inputs_.emplace_back(Mapping{.index = static_cast<int>(inputs_.size())});
  return ApplyEntry(entry, spec, mapping);
}

absl::StatusOr<ConfigSignature> ConfigSignature::Make(const Model& model, const OnnxInterface& file,
                                                      const inference::ModelConfig& config,
                                                      Completion completion) {
  const Signature own = SignatureForAnyBatch(model, file);
  for (const auto& entry : config.input()) {
    RAGTIME_RETURN_IF_ERROR(own.FindInput(entry.name()).status());
  }
  for (const auto& entry : config.output()) {
    RAGTIME_RETURN_IF_ERROR(own.FindOutput(entry.name()).status());
  }
  RAGTIME_RETURN_IF_ERROR(CheckRepeats(config.input()));
  RAGTIME_RETURN_IF_ERROR(CheckRepeats(config.output()));

  ConfigSignature config_signature;
  config_signature.completion_ = completion;
  config_signature.max_batch_size_ = config.max_batch_size();
  const bool has_defaults = std::ranges::any_of(
      own.inputs, [](const TensorSpec& spec) { return spec.default_value.present(); });
  const bool filled_in =
      completion == Completion::kTriton && !has_defaults && TritonFillsInBatching(own, config);
  config_signature.batched_ = config.max_batch_size() > 0 || filled_in;

  for (const TensorSpec& spec : own.inputs) {
    const inference::ModelInput& entry = EntryNamed(config.input(), spec.name);
    RAGTIME_RETURN_IF_ERROR(Within(Quoted(spec.name), config_signature.AddInput(spec, entry)));
  }
  for (int i = 0; i < std::ssize(own.outputs); ++i) {
    const inference::ModelOutput& entry = EntryNamed(config.output(), own.outputs[i].name);
    // A configuration that lists outputs hides those that it does not list.
    if (!config.output().empty() && entry.name().empty()) continue;
    TensorSpec& spec = config_signature.signature_.outputs.emplace_back(own.outputs[i]);
    if (!entry.name().empty()) spec.is_state = false;  // As in Triton, a listed state is returned.
    Mapping& mapping = config_signature.outputs_.emplace_back(Mapping{.index = i});
    RAGTIME_RETURN_IF_ERROR(
        Within(Quoted(spec.name), config_signature.ApplyEntry(entry, spec, mapping)));
  }
  return config_signature;
}

int64_t ConfigSignature::CountRows(const Item& tensors) const {
  return batched_ && !tensors.empty() ? tensors[0].shape()[0] : 1;
}

absl::Status ConfigSignature::CheckInput(size_t input, bool cuts_rows, Tensor& tensor) const {
  const TensorSpec& spec = signature_.inputs[input];
  const std::optional<Shape>& reshape = inputs_[input].reshape;
  Shape expected = spec.shape;
  if (cuts_rows && !reshape && spec.batch_axis && *spec.batch_axis < std::ssize(expected)) {
    expected[*spec.batch_axis] = TensorSpec::kDynamic;
  }
  RAGTIME_RETURN_IF_ERROR(spec.Check(tensor, expected));
  if (reshape) {
    RAGTIME_ASSIGN_OR_RETURN(Shape shape, Reshape(tensor.shape(), spec.shape, *reshape));
    tensor = tensor.Reshaped(std::move(shape));
  }
  return absl::OkStatus();
}

absl::StatusOr<Item> ConfigSignature::CheckInputs(Item tensors, bool cuts_rows) const {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::string context = fmt::format("input {:?}", signature_.inputs[i].name);
    if (tensors[i].present()) {
      RAGTIME_RETURN_IF_ERROR(Within(context, CheckInput(i, cuts_rows, tensors[i])));
    } else if (signature_.inputs[i].default_value.present()) {
      tensors[i] = signature_.inputs[i].default_value;
    } else {
      return Invalid("{} is missing", context);
    }
    if (has_max_batch_size() &&
        (tensors[i].rank() == 0 || tensors[i].shape()[0] != tensors[0].shape()[0])) {
      return Invalid("{}: all inputs must start with a batch axis of one size", context);
    }
  }

  const int64_t rows = CountRows(tensors);
  if (has_max_batch_size() && (rows < 1 || rows > max_batch_size_)) {
    return Invalid("the batch has {} rows, but max_batch_size allows 1 to {}", rows,
                   max_batch_size_);
  }
  return tensors;
}

Tensor ConfigSignature::RestoreBatchAxis(int output, const Tensor& result) const {
  const Shape reshaped = outputs_[output].reshape.value_or(signature_.outputs[output].shape);
  if (!batched_ || result.rank() + 1 != std::ssize(reshaped)) return result;
  Shape shape = result.shape();
  shape.insert(shape.begin(), 1);
  return result.Reshaped(std::move(shape));
}

absl::StatusOr<Shape> ConfigSignature::ShownShape(int output, const Shape& shape) const {
  const Mapping& mapping = outputs_[output];
  if (!mapping.reshape || (mapping.reshape_is_implied && shape.size() != mapping.reshape->size()))
    return shape;
  return Reshape(shape, *mapping.reshape, signature_.outputs[output].shape);
}

void ConfigSignature::Complete(inference::ModelConfig& config) const {
  const auto list = [&]<typename Entry>(const TensorSpec& spec, const Mapping& mapping,
                                        Entries<Entry>& entries) -> Entry& {
    const auto found = std::ranges::find(entries, spec.name, &Entry::name);
    Entry& entry = found != entries.end() ? *found : *entries.Add();
    entry.set_name(spec.name);
    entry.set_data_type(ConfigType(spec.dtype));
    if (!entry.dims().empty()) return entry;
    if (spec.has_rank) {
      entry.mutable_dims()->Add(spec.shape.begin() + (batched_ ? 1 : 0), spec.shape.end());
    } else {
      entry.add_dims(TensorSpec::kDynamic);
    }
    // This adds an empty `reshape`, which is how Triton writes a batch of scalars.
    if (batched_ && mapping.reshape_is_implied) entry.mutable_reshape();
    return entry;
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    inference::ModelInput& entry = list(signature_.inputs[i], inputs_[i], *config.mutable_input());
    entry.set_optional(signature_.inputs[i].default_value.present());
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    list(signature_.outputs[i], outputs_[i], *config.mutable_output());
  }
  if (batched_ && !has_max_batch_size()) config.set_max_batch_size(kFilledInMaxBatchSize);
}

}  // namespace ragtime
