#include "server/api/predict.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/model/fill_in.h"
#include "engine/model/items.h"
#include "engine/model/padded_output.h"
#include "engine/tensor/padding.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

// An input needs no name if the model needs only that one.
absl::StatusOr<int> FindInput(const Signature& signature, const std::string& name) {
  if (!name.empty()) return signature.FindInput(name);
  std::vector<int> needed;
  std::vector<std::string> names;
  for (int i = 0; i < std::ssize(signature.inputs); ++i) {
    if (CanFillIn(signature.inputs[i])) continue;
    needed.push_back(i);
    names.push_back(Quoted(signature.inputs[i].name));
  }
  if (needed.empty()) return signature.FindInput(name);
  if (needed.size() == 1) return needed[0];
  return Invalid("an input has no name, but the model needs several, so each must be named: {}",
                 absl::StrJoin(names, ", "));
}

absl::StatusOr<Tensor> DecodeSequence(const TensorSpec& spec, const std::string& datatype,
                                      v1::Sequence& sequence) {
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, datatype.empty() ? spec.dtype : ParseDType(datatype));
  const auto shape_for = [&](int64_t count) {
    const auto& sizes = sequence.shape().sizes();
    return sequence.has_shape() ? Shape(sizes.begin(), sizes.end()) : Shape{count};
  };
  const bool raw = !sequence.data().empty();
  const bool integers = !sequence.integers().empty();
  const bool floats = !sequence.floats().empty();
  if (raw ? integers || floats : integers && floats) {
    return Invalid("only one of data, integers and floats may be given");
  }
  if (integers) {
    return TensorFromValues(dtype, shape_for(sequence.integers_size()), sequence.integers());
  }
  if (floats) return TensorFromValues(dtype, shape_for(sequence.floats_size()), sequence.floats());
  if (raw && datatype.empty()) return Invalid("raw data needs a datatype");
  Shape shape = shape_for(std::ssize(sequence.data()) / ElementBytes(dtype));
  return Tensor::FromBytes(dtype, std::move(shape), std::move(*sequence.mutable_data()));
}

absl::Status DecodeInput(const TensorSpec& spec, v1::Input& input, std::vector<Tensor>& sequences) {
  if (!sequences.empty()) return Invalid("input {:?} is given twice", spec.name);
  if (input.sequences().empty()) return Invalid("input {:?} has no sequences", spec.name);
  for (v1::Sequence& sequence : *input.mutable_sequences()) {
    absl::StatusOr<Tensor> tensor = DecodeSequence(spec, input.datatype(), sequence);
    if (!tensor.ok()) {
      return Within(fmt::format("input {:?}, sequence {}", spec.name, sequences.size()),
                    tensor.status());
    }
    sequences.push_back(*std::move(tensor));
  }
  return absl::OkStatus();
}

absl::StatusOr<Reduction> DecodeReduction(const v1::RequestedOutput& requested) {
  static_assert(int{v1::MEAN} == Reduction::kMean && int{v1::ARGMAX} == Reduction::kArgmax);
  if (!v1::Reduction_IsValid(requested.reduction())) {
    return Invalid("there is no reduction {}", int{requested.reduction()});
  }
  return Reduction{static_cast<Reduction::Kind>(requested.reduction()), requested.normalize(),
                   requested.padding_value()};
}

absl::Status CheckReducible(const Signature& signature, const OutputRequest& wanted,
                            const std::vector<ItemMasks>& masks) {
  const TensorSpec& spec = signature.outputs[wanted.output];
  const int rank = static_cast<int>(spec.shape.size());
  for (const std::optional<int> axis :
       {wanted.reduction.Axis(spec, rank), wanted.reduction.NormalizedAxis(spec, rank)}) {
    for (size_t n = 0; axis && n < masks.size(); ++n) {
      const absl::Status status = masks[n].CheckReducible(signature, wanted.output, *axis);
      if (!status.ok())
        return Within(fmt::format("output {:?}, sequence {}", spec.name, n), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Request> PredictCodec::Decode(const Servable& servable, const Limits& limits) {
  v1::PredictRequest message = std::move(message_);
  const Model& model = *servable.model;
  const Signature& signature = model.signature();
  std::vector<std::vector<Tensor>> sequences(signature.inputs.size());
  for (v1::Input& input : *message.mutable_inputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const int index, FindInput(signature, input.name()));
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(input.sequences_size(), limits.sequences));
    RAGTIME_RETURN_IF_ERROR(DecodeInput(signature.inputs[index], input, sequences[index]));
  }
  if (message.outputs().empty()) message.add_outputs();
  for (const v1::RequestedOutput& requested : message.outputs()) {
    RAGTIME_RETURN_IF_ERROR(ChooseOutputs(signature, requested));
  }

  RAGTIME_ASSIGN_OR_RETURN(SequenceItems items, ItemsFromSequences(model, std::move(sequences)));
  filled_in_ = std::move(items.filled_in);
  masks_ = std::move(items.masks);
  least_shapes_ = std::move(items.least_shapes);
  for (const Chosen& chosen : chosen_) {
    RAGTIME_RETURN_IF_ERROR(CheckReducible(signature, chosen.wanted, masks_));
  }
  Request request = {.model = servable.model,
                     .items = std::move(items.items),
                     .of_sequences = true,
                     .queueing = servable.config.QueueingFor(message.priority(), 0),
                     .masks = masks_};
  for (const Chosen& chosen : chosen_) request.outputs.push_back(chosen.wanted);
  return request;
}

absl::Status PredictCodec::ChooseOutputs(const Signature& signature,
                                         const v1::RequestedOutput& requested) {
  if (!requested.name().empty()) {
    RAGTIME_RETURN_IF_ERROR(signature.FindOutput(requested.name()).status());
  }
  RAGTIME_ASSIGN_OR_RETURN(const Reduction reduction, DecodeReduction(requested));
  const auto has_steps = [](const TensorSpec& spec) { return spec.sequence_axis.has_value(); };
  const bool pools_some = requested.name().empty() && reduction.pools() &&
                          std::ranges::any_of(signature.outputs, has_steps);
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    const TensorSpec& spec = signature.outputs[i];
    if (!requested.name().empty() && requested.name() != spec.name) continue;
    OutputRequest wanted = {i, reduction};
    if (pools_some && !has_steps(spec)) wanted.reduction.kind = Reduction::kNone;
    absl::Status status = Choose(spec, wanted, !requested.omit_mask());
    if (status.ok() && reduction.kind == Reduction::kArgmax) {
      wanted.reduction.kind = Reduction::kScore;
      status = Choose(spec, wanted, !requested.omit_mask());
    }
    if (!status.ok()) return Within(fmt::format("output {:?}", spec.name), status);
  }
  return absl::OkStatus();
}

absl::Status PredictCodec::Choose(const TensorSpec& spec, const OutputRequest& wanted, bool mask) {
  RAGTIME_ASSIGN_OR_RETURN(TensorSpec reduced, wanted.reduction.After(spec));
  if (wanted.reduction.kind == Reduction::kScore) reduced.name += ".score";
  if (std::ranges::any_of(chosen_, [&](const Chosen& c) { return c.spec.name == reduced.name; })) {
    return Invalid("{:?} is asked for twice", reduced.name);
  }
  RAGTIME_ASSIGN_OR_RETURN(Tensor padding, PaddingScalar(reduced.dtype, wanted.reduction.if_empty));
  chosen_.push_back({wanted, std::move(reduced), std::move(padding), mask});
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Codec::Message>> PredictCodec::Encode(const Servable& servable,
                                                                     const Limits& limits,
                                                                     Results results) const {
  auto reply = std::make_unique<v1::PredictResponse>();
  reply->set_model(servable.name);
  reply->set_version(servable.version);
  for (const std::string& name : filled_in_) reply->add_filled_inputs(name);
  int64_t bytes = 0;
  for (size_t i = 0; i < chosen_.size(); ++i) {
    const TensorSpec& spec = chosen_[i].spec;
    const TensorSpec& unreduced = servable.model->signature().outputs[chosen_[i].wanted.output];
    const absl::StatusOr<PaddedOutput> padded = PaddedOutput::Of(
        spec, std::move(results[i]), {.least = LeastShape(unreduced, chosen_[i].wanted)});
    if (!padded.ok()) return Within(fmt::format("output {:?}", spec.name), padded.status());
    const bool masked = chosen_[i].mask && padded->sequence_axis();
    bytes += padded->byte_size() + (masked ? CountElements(padded->mask_shape()) : 0);
    RAGTIME_RETURN_IF_ERROR(CheckReplySize(bytes, limits.reply_bytes));

    v1::Output& output = *reply->add_outputs();
    output.set_name(spec.name);
    output.set_datatype(std::string(DTypeName(spec.dtype)));
    output.mutable_shape()->Add(padded->shape().begin(), padded->shape().end());
    output.set_data(padded->Values(chosen_[i].padding));
    for (const Tensor& sequence : padded->sequences()) {
      output.add_sequence_shapes()->mutable_sizes()->Add(sequence.shape().begin(),
                                                         sequence.shape().end());
    }
    output.set_sequence_axis(padded->sequence_axis().value_or(-1) + 1);
    if (masked) output.set_mask(MaskOf(*padded, unreduced, chosen_[i].wanted.output));
  }
  return reply;
}

Shape PredictCodec::LeastShape(const TensorSpec& unreduced, const OutputRequest& wanted) const {
  if (least_shapes_.empty()) return {};
  Shape shape = least_shapes_[wanted.output];
  const std::optional<int> gone = wanted.reduction.Axis(unreduced, static_cast<int>(shape.size()));
  if (gone) shape.erase(shape.begin() + *gone);
  return shape;
}

// It is false after each sequence's end, and at the padding that had to be computed.
std::string PredictCodec::MaskOf(const PaddedOutput& padded, const TensorSpec& unreduced,
                                 int output) const {
  std::string mask = padded.Mask();
  const int64_t width = padded.mask_shape()[1];
  for (size_t n = 0; n < masks_.size(); ++n) {
    const int64_t length = padded.sequences()[n].shape()[*padded.sequence_axis()];
    const std::vector<bool> real = masks_[n].Along(output, *unreduced.sequence_axis, length);
    std::copy(real.begin(), real.end(), mask.begin() + static_cast<ptrdiff_t>(n * width));
  }
  return mask;
}

}  // namespace ragtime
