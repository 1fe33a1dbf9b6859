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
  if ((raw && integers) || (raw && floats) || (integers && floats)) {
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

absl::Status CheckReducible(const Signature& signature, const OutputRequest& output_request,
                            const std::vector<ItemMasks>& masks) {
  const TensorSpec& spec = signature.outputs[output_request.output];
  const int rank = static_cast<int>(spec.shape.size());
  for (const std::optional<int> axis : {output_request.reduction.Axis(spec, rank),
                                        output_request.reduction.NormalizedAxis(spec, rank)}) {
    if (!axis) continue;
    for (size_t n = 0; n < masks.size(); ++n) {
      const absl::Status status = masks[n].CheckReducible(signature, output_request.output, *axis);
      if (!status.ok())
        return Within(fmt::format("output {:?}, sequence {}", spec.name, n), status);
    }
  }
  return absl::OkStatus();
}

v1::Output Describe(const std::string& name, const PaddedOutput& padded) {
  v1::Output output;
  output.set_name(name);
  output.set_datatype(std::string(DTypeName(padded.sequences()[0].dtype())));
  output.mutable_shape()->Add(padded.shape().begin(), padded.shape().end());
  for (const Tensor& sequence : padded.sequences()) {
    output.add_sequence_shapes()->mutable_sizes()->Add(sequence.shape().begin(),
                                                       sequence.shape().end());
  }
  output.set_sequence_axis(padded.sequence_axis().value_or(-1) + 1);
  return output;
}

}  // namespace

absl::StatusOr<Chunk> PredictCodec::ReadChunk() const {
  return Chunk{.id = message_.sequence_id(),
               .version = message_.version(),
               .starts = message_.sequence_start(),
               .ends = message_.sequence_end(),
               .number = message_.sequence_chunk(),
               .has_inputs = !message_.inputs().empty() || !message_.texts().empty()};
}

text::TextBatch* PredictCodec::texts() {
  if (!texts_ && !message_.texts().empty()) texts_.emplace(message_);
  return texts_ ? &texts_->batch() : nullptr;
}

// An input that is filled in has at most one element for each element of the largest given one.
int64_t PredictCodec::FilledInBytes(const Servable& servable) const {
  int64_t most_elements = 0;
  for (const v1::Input& input : message_.inputs()) {
    const int64_t element_bytes =
        ElementBytes(DTypeNamed(input.datatype()).value_or(DType::kUint8));
    int64_t elements = 0;
    for (const v1::Sequence& sequence : input.sequences()) {
      elements += std::ssize(sequence.data()) / element_bytes;
      elements += sequence.integers_size() + sequence.floats_size();
    }
    most_elements = std::max(most_elements, elements);
  }
  int64_t bytes = 0;
  for (const TensorSpec& spec : servable.model->signature().inputs) {
    const bool is_given = std::ranges::count(message_.inputs(), spec.name, &v1::Input::name) > 0;
    if (is_given || !CanFillIn(spec) || spec.default_value.present()) continue;
    bytes += most_elements * ElementBytes(spec.dtype);
  }
  return bytes;
}

absl::StatusOr<SequenceItems> PredictCodec::DecodeItems(const Servable& servable,
                                                        const Limits& limits,
                                                        v1::PredictRequest& message) {
  if (supplied_item_) return SequenceItems{{*std::move(supplied_item_)}};
  if (texts_) {
    if (!message.inputs().empty()) return Invalid("a request has texts or inputs, but not both");
    return ItemsFromTexts(servable, texts_->batch());
  }
  if (message.has_truncate() || !message.prompt_name().empty()) {
    return Invalid("truncate and prompt_name are only for texts, and the request has none");
  }
  const Signature& signature = servable.model->signature();
  std::vector<std::vector<Tensor>> sequences(signature.inputs.size());
  for (v1::Input& input : *message.mutable_inputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const int index, FindInput(signature, input.name()));
    RAGTIME_RETURN_IF_ERROR(CheckSequenceCount(input.sequences_size(), limits.sequences));
    RAGTIME_RETURN_IF_ERROR(DecodeInput(signature.inputs[index], input, sequences[index]));
  }
  return ItemsFromSequences(*servable.model, std::move(sequences));
}

absl::StatusOr<Request> PredictCodec::Decode(const Servable& servable, const Limits& limits) {
  v1::PredictRequest message = std::move(message_);
  const Signature& signature = servable.model->signature();
  if (message.outputs().empty()) message.add_outputs();  // An empty name stands for all outputs.
  for (const v1::RequestedOutput& requested : message.outputs()) {
    RAGTIME_RETURN_IF_ERROR(SelectOutputs(servable, requested));
  }
  if (texts_ && std::ranges::count(message.outputs(), "", &v1::RequestedOutput::name) > 0) {
    texts_->SelectDefault(TextModelOf(servable));
  }

  RAGTIME_ASSIGN_OR_RETURN(SequenceItems items, DecodeItems(servable, limits, message));
  filled_in_ = std::move(items.filled_in);
  masks_ = std::move(items.masks);
  min_shapes_ = std::move(items.min_shapes);
  for (const SelectedOutput& selected : selected_) {
    RAGTIME_RETURN_IF_ERROR(CheckReducible(signature, selected.output_request, masks_));
  }
  Request request = {.model = servable.model,
                     .items = std::move(items.items),
                     .of_sequences = true,
                     .queueing = servable.config.QueueingFor(message.priority(), 0),
                     .masks = masks_};
  for (const SelectedOutput& selected : selected_)
    request.outputs.push_back(selected.output_request);
  if (texts_) texts_->AddRequests(TextModelOf(servable), request.outputs);
  return request;
}

absl::Status PredictCodec::SelectOutputs(const Servable& servable,
                                         const v1::RequestedOutput& requested) {
  const Signature& signature = servable.model->signature();
  if (PredictTexts::IsOwnOutput(requested.name()) && !signature.FindOutput(requested.name()).ok()) {
    if (!texts_) return Invalid("output {:?} is only for a request with texts", requested.name());
    return texts_->Select(TextModelOf(servable), requested);
  }
  if (!requested.name().empty()) {
    RAGTIME_RETURN_IF_ERROR(signature.FindOutput(requested.name()).status());
  }
  RAGTIME_ASSIGN_OR_RETURN(const Reduction reduction, DecodeReduction(requested));
  const auto has_steps = [](const TensorSpec& spec) { return spec.sequence_axis.has_value(); };
  // Pooling that names no output leaves the outputs without a sequence axis as they are.
  const bool pools_some = requested.name().empty() && reduction.pools() &&
                          std::ranges::any_of(signature.outputs, has_steps);
  for (int i = 0; i < std::ssize(signature.outputs); ++i) {
    const TensorSpec& spec = signature.outputs[i];
    if (requested.name().empty() ? spec.is_state : requested.name() != spec.name) continue;
    OutputRequest output_request = {i, reduction};
    if (pools_some && !has_steps(spec)) output_request.reduction.kind = Reduction::kNone;
    absl::Status status = Select(spec, output_request, !requested.omit_mask());
    // An argmax comes with a second output, NAME.score.
    if (status.ok() && reduction.kind == Reduction::kArgmax) {
      output_request.reduction.kind = Reduction::kScore;
      status = Select(spec, output_request, !requested.omit_mask());
    }
    if (!status.ok()) return Within(fmt::format("output {:?}", spec.name), status);
  }
  return absl::OkStatus();
}

absl::Status PredictCodec::Select(const TensorSpec& spec, const OutputRequest& output_request,
                                  bool mask) {
  RAGTIME_ASSIGN_OR_RETURN(TensorSpec reduced, output_request.reduction.After(spec));
  if (output_request.reduction.kind == Reduction::kScore) reduced.name += ".score";
  if (std::ranges::any_of(selected_,
                          [&](const SelectedOutput& c) { return c.spec.name == reduced.name; })) {
    return Invalid("{:?} is asked for twice", reduced.name);
  }
  RAGTIME_ASSIGN_OR_RETURN(Tensor padding,
                           PaddingScalar(reduced.dtype, output_request.reduction.if_empty));
  selected_.push_back({output_request, std::move(reduced), std::move(padding), mask});
  return absl::OkStatus();
}

absl::StatusOr<Reply> PredictCodec::Encode(const Servable& servable, const Limits& limits,
                                           Results results) const {
  v1::PredictResponse response;
  response.set_model(servable.name);
  response.set_version(servable.version);
  for (const std::string& name : filled_in_) response.add_filled_inputs(name);
  std::vector<OutputData> outputs;
  for (size_t i = 0; i < selected_.size(); ++i) {
    absl::StatusOr<OutputData> data =
        DataOf(servable.model->signature(), selected_[i], std::move(results[i]));
    if (!data.ok())
      return Within(fmt::format("output {:?}", selected_[i].spec.name), data.status());
    outputs.push_back(*std::move(data));
  }
  if (texts_) {
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<PredictTexts::Output> own,
                             texts_->Finish(TextModelOf(servable), results, response));
    for (const auto& [name, values, padding, sends_mask] : own) {
      outputs.push_back({Describe(name, values), ValueBytes(values, padding)});
      if (sends_mask && values.sequence_axis()) outputs.back().mask = MaskBytes(values);
    }
  }
  int64_t bytes = 0;
  for (const OutputData& each : outputs)
    bytes += each.values.size + (each.mask ? each.mask->size : 0);
  RAGTIME_RETURN_IF_ERROR(CheckReplySize(bytes, limits.reply_bytes));
  return Write(response, std::move(outputs));
}

absl::StatusOr<PredictCodec::OutputData> PredictCodec::DataOf(const Signature& signature,
                                                              const SelectedOutput& selected,
                                                              std::vector<Tensor> results) const {
  const TensorSpec& unreduced = signature.outputs[selected.output_request.output];
  RAGTIME_ASSIGN_OR_RETURN(
      PaddedOutput padded,
      PaddedOutput::Of(selected.spec, std::move(results),
                       {.min_shape = MinShape(unreduced, selected.output_request)}));
  OutputData data = {Describe(selected.spec.name, padded)};
  if (selected.sends_mask && padded.sequence_axis()) {
    data.mask = MaskOf(padded, unreduced, selected.output_request.output);
  }
  data.values = ValueBytes(std::move(padded), selected.padding);
  return data;
}

Reply PredictCodec::Write(const v1::PredictResponse& response,
                          std::vector<OutputData> outputs) const {
  Reply reply(response.SerializeAsString());
  for (OutputData& output : outputs) {
    auto [description, values, mask] = std::move(output);
    Reply fields(description.SerializeAsString());
    if (mask)
      fields.Append(AsProtobufField(v1::Output::kMaskFieldNumber, std::move(*mask).ToReply()));
    fields.Append(AsProtobufField(v1::Output::kDataFieldNumber, std::move(values).ToReply()));
    reply.Append(AsProtobufField(v1::PredictResponse::kOutputsFieldNumber, std::move(fields)));
  }
  return reply;
}

Shape PredictCodec::MinShape(const TensorSpec& unreduced,
                             const OutputRequest& output_request) const {
  if (min_shapes_.empty()) return {};
  Shape shape = min_shapes_[output_request.output];
  const std::optional<int> reduced_axis =
      output_request.reduction.Axis(unreduced, static_cast<int>(shape.size()));
  if (reduced_axis) shape.erase(shape.begin() + *reduced_axis);
  return shape;
}

TensorBytes PredictCodec::MaskOf(const PaddedOutput& padded, const TensorSpec& unreduced,
                                 int output) const {
  std::vector<std::vector<bool>> real;
  for (size_t n = 0; n < masks_.size(); ++n) {
    const int64_t length = padded.sequences()[n].shape()[*padded.sequence_axis()];
    real.push_back(masks_[n].Along(output, *unreduced.sequence_axis, length));
  }
  return MaskBytes(padded, std::move(real));
}

}  // namespace ragtime
