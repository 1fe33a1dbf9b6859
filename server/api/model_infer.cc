#include "server/api/model_infer.h"

#include <algorithm>

#include "base/utf8.h"
#include "engine/tensor/padding.h"
#include "server/api/infer_request.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

// The mask of the output NAME is an output too, called NAME.mask.
constexpr const char* kMaskSuffix = ".mask";

void DescribeOutput(const std::string& name, std::string_view datatype, const Shape& shape,
                    inference::ModelInferResponse& response) {
  auto& output = *response.add_outputs();
  output.set_name(name);
  output.set_datatype(std::string(datatype));
  output.mutable_shape()->Add(shape.begin(), shape.end());
}

absl::StatusOr<Classes> Classify(const Servable& servable, const TensorSpec& spec,
                                 const PaddedOutput& joined, int64_t rows, const Tensor& padding,
                                 uint64_t count) {
  if (spec.dtype == DType::kString) return Invalid("it holds strings, and so cannot be classified");
  int64_t real_bytes = 0;
  for (const Tensor& sequence : joined.sequences()) real_bytes += sequence.byte_size();
  if (real_bytes < joined.byte_size())
    return Invalid("it has padding, and so cannot be classified");
  const auto labels = servable.labels.find(spec.name);
  return Classes::Of(ValueBytes(joined, padding), spec.dtype, rows, count,
                     labels != servable.labels.end() ? labels->second : nullptr);
}

// Triton's clients look for this parameter to know that a request has no more replies.
inference::ModelInferResponse FinalResponse() {
  inference::ModelInferResponse response;
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
  return response;
}

}  // namespace

absl::StatusOr<Chunk> ModelInferCodec::ReadChunk() const {
  return ReadSequenceParameters(message_);
}

absl::StatusOr<Request> ModelInferCodec::Decode(const Servable& servable, const Limits& limits) {
  inference::ModelInferRequest message = std::move(message_);
  message_ = {};
  message_.set_id(message.id());

  const Model& model = *servable.model;
  RAGTIME_ASSIGN_OR_RETURN(InferInputs inputs,
                           ReadInputs(servable.config_signature.signature(), message));
  const bool cuts_rows = BatchSplit::CutsRows(model, inputs.lengths);
  RAGTIME_ASSIGN_OR_RETURN(Item tensors,
                           MatchSignature(servable, std::move(inputs.tensors), cuts_rows));
  RAGTIME_ASSIGN_OR_RETURN(split_, BatchSplit::Make(model, *config_signature_, std::move(tensors),
                                                    inputs.lengths, limits.sequences));
  RAGTIME_RETURN_IF_ERROR(SelectOutputs(message));
  RAGTIME_ASSIGN_OR_RETURN(const uint64_t priority, ReadUnsigned(message.parameters(), "priority"));
  RAGTIME_ASSIGN_OR_RETURN(const uint64_t timeout, ReadUnsigned(message.parameters(), "timeout"));

  Request request = {.model = servable.model,
                     .items = split_->TakeItems(),
                     .of_sequences = split_->traits().of_sequences,
                     .queueing = servable.config.QueueingFor(priority, timeout)};
  for (const SelectedOutput& selected : selected_) {
    request.outputs.push_back({config_signature_->ModelOutput(selected.output)});
  }
  return request;
}

int64_t ModelInferCodec::CountInferences(const Request& /*request*/) const {
  return split_->traits().inferences;
}

absl::StatusOr<Item> ModelInferCodec::MatchSignature(const Servable& servable, Item tensors,
                                                     bool cuts_rows) {
  config_signature_ = &servable.config_signature;
  if (supplied_item_) return *std::move(supplied_item_);
  absl::StatusOr<Item> first = config_signature_->CheckInputs(tensors, cuts_rows);
  if (first.ok() || !servable.second_config_signature) return first;
  absl::StatusOr<Item> second =
      servable.second_config_signature->CheckInputs(std::move(tensors), cuts_rows);
  // If neither fits, the error is about the signature that the model's metadata shows.
  if (!second.ok()) return first;
  config_signature_ = &*servable.second_config_signature;
  return second;
}

absl::Status ModelInferCodec::SelectOutputs(const inference::ModelInferRequest& message) {
  RAGTIME_ASSIGN_OR_RETURN(const std::optional<double> default_padding,
                           ReadPaddingValue(message.parameters(), std::nullopt));
  for (const auto& requested : message.outputs()) {
    RAGTIME_RETURN_IF_ERROR(CheckTensorParameters(requested.parameters()));
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<double> padding_value,
                             ReadPaddingValue(requested.parameters(), default_padding));
    RAGTIME_RETURN_IF_ERROR(SelectByName(requested.name(), padding_value));
    RAGTIME_ASSIGN_OR_RETURN(const uint64_t classes,
                             ReadUnsigned(requested.parameters(), "classification"));
    if (classes > 0) RAGTIME_RETURN_IF_ERROR(SelectClasses(requested.name(), classes));
  }
  if (message.outputs().empty()) {
    for (const TensorSpec& spec : signature().outputs) {
      if (!spec.is_state) RAGTIME_RETURN_IF_ERROR(SelectByName(spec.name, default_padding));
    }
  }
  if (split_->traits().always_sends_masks) SelectAllMasks();
  return absl::OkStatus();
}

absl::Status ModelInferCodec::SelectByName(const std::string& name,
                                           std::optional<double> padding_value) {
  // If the model has an output of its own with this name, that output is meant, and not a mask.
  const absl::StatusOr<int> output = signature().FindOutput(name);
  if (output.ok()) return SelectValues(*output, name, padding_value);
  if (name.ends_with(kMaskSuffix)) return SelectMask(name);
  return output.status();
}

absl::Status ModelInferCodec::SelectValues(int output, const std::string& name,
                                           std::optional<double> padding_value) {
  SelectedOutput& selected = FindOrAddSelected(output);
  if (selected.sends_values) return Invalid("output {:?} is asked for twice", name);
  selected.sends_values = true;
  if (!split_->traits().pads_outputs) return absl::OkStatus();
  const DType dtype = signature().outputs[output].dtype;
  RAGTIME_ASSIGN_OR_RETURN(
      selected.padding,
      Within(fmt::format("output {:?}", name), PaddingScalar(dtype, padding_value.value_or(0))));
  selected.has_padding_value = padding_value.has_value();
  return absl::OkStatus();
}

absl::Status ModelInferCodec::SelectMask(const std::string& mask_name) {
  const std::string name = mask_name.substr(0, mask_name.rfind(kMaskSuffix));
  RAGTIME_ASSIGN_OR_RETURN(const int output, signature().FindOutput(name));
  RAGTIME_RETURN_IF_ERROR(split_->CheckHasMask(output, mask_name));
  SelectedOutput& selected = FindOrAddSelected(output);
  if (selected.sends_mask) return Invalid("output {:?} is asked for twice", mask_name);
  selected.sends_mask = true;
  return absl::OkStatus();
}

absl::Status ModelInferCodec::SelectClasses(const std::string& name, uint64_t count) {
  RAGTIME_ASSIGN_OR_RETURN(const int output,
                           Within("classification", signature().FindOutput(name)));
  FindOrAddSelected(output).classes = count;
  return absl::OkStatus();
}

bool ModelInferCodec::ReadsResults() const {
  return std::ranges::any_of(selected_, [](const auto& each) { return each.classes > 0; });
}

void ModelInferCodec::SelectAllMasks() {
  for (SelectedOutput& selected : selected_) {
    const TensorSpec& spec = signature().outputs[selected.output];
    const bool name_is_taken = signature().FindOutput(spec.name + kMaskSuffix).ok();
    if (spec.sequence_axis && !name_is_taken) selected.sends_mask = true;
  }
}

ModelInferCodec::SelectedOutput& ModelInferCodec::FindOrAddSelected(int output) {
  const auto found = std::ranges::find(selected_, output, &SelectedOutput::output);
  if (found != selected_.end()) return *found;
  return selected_.emplace_back(SelectedOutput{output});
}

absl::StatusOr<Reply> ModelInferCodec::Encode(const Servable& servable, const Limits& limits,
                                              Results results) const {
  inference::ModelInferResponse response;
  response.set_model_name(servable.name);
  response.set_model_version(servable.version);
  response.set_id(message_.id());
  std::vector<Contents> contents;
  for (size_t i = 0; i < selected_.size(); ++i) {
    const absl::Status status =
        AddOutput(servable, selected_[i], std::move(results[i]), response, contents);
    if (status.ok()) continue;
    const std::string& name = signature().outputs[selected_[i].output].name;
    return Within(fmt::format("output {:?}", name), status);
  }

  int64_t bytes = 0;
  for (const Contents& each : contents) {
    if (const auto* tensor = std::get_if<TensorBytes>(&each)) bytes += tensor->size;
  }
  RAGTIME_RETURN_IF_ERROR(CheckReplySize(bytes, limits.reply_bytes));
  return Write(response, std::move(contents));
}

Reply ModelInferCodec::RawBytes(Contents contents) {
  if (const auto* classes = std::get_if<Classes>(&contents)) return classes->RawBytes();
  return std::get<TensorBytes>(std::move(contents)).ToReply();
}

Reply ModelInferCodec::Write(const inference::ModelInferResponse& response,
                             std::vector<Contents> contents) const {
  Reply reply(response.SerializeAsString());
  for (Contents& each : contents) {
    reply.Append(AsProtobufField(inference::ModelInferResponse::kRawOutputContentsFieldNumber,
                                 RawBytes(std::move(each))));
  }
  return reply;
}

absl::Status ModelInferCodec::AddOutput(const Servable& servable, const SelectedOutput& selected,
                                        std::vector<Tensor> results,
                                        inference::ModelInferResponse& response,
                                        std::vector<Contents>& contents) const {
  const TensorSpec& spec = signature().outputs[selected.output];
  const bool expects_padding = selected.sends_mask || selected.has_padding_value;
  RAGTIME_ASSIGN_OR_RETURN(const PaddedOutput joined,
                           split_->Join(selected.output, std::move(results), expects_padding));
  if (selected.classes > 0) {
    // As in Triton, an output is one list of classes unless the configuration gives it a batch.
    Shape shape;
    if (config_signature_->is_batched() && !joined.shape().empty()) shape = {joined.shape()[0]};
    RAGTIME_ASSIGN_OR_RETURN(Classes classes, Classify(servable, spec, joined, CountElements(shape),
                                                       selected.padding, selected.classes));
    shape.push_back(classes.per_row());
    DescribeOutput(spec.name, "BYTES", shape, response);
    contents.emplace_back(std::move(classes));
  } else if (selected.sends_values) {
    RAGTIME_ASSIGN_OR_RETURN(const Shape shape,
                             config_signature_->ShownShape(selected.output, joined.shape()));
    DescribeOutput(spec.name, DTypeName(spec.dtype), shape, response);
    contents.emplace_back(ValueBytes(joined, selected.padding));
  }
  if (selected.sends_mask) {
    DescribeOutput(spec.name + kMaskSuffix, "BOOL", joined.mask_shape(), response);
    contents.emplace_back(MaskBytes(joined));
  }
  return absl::OkStatus();
}

absl::StatusOr<Reply> StreamInferCodec::Encode(const Servable& servable, const Limits& limits,
                                               Results results) const {
  RAGTIME_ASSIGN_OR_RETURN(Reply response,
                           ModelInferCodec::Encode(servable, limits, std::move(results)));
  response.Append(Reply(FinalResponse().SerializeAsString()));
  return AsProtobufField(inference::ModelStreamInferResponse::kInferResponseFieldNumber,
                         std::move(response));
}

std::optional<Reply> StreamInferCodec::EncodeFailure(const absl::Status& failure) const {
  inference::ModelStreamInferResponse reply;
  reply.set_error_message(failure.ToString(absl::StatusToStringMode::kWithNoExtraData));
  *reply.mutable_infer_response() = FinalResponse();
  // If the message did not parse, its id may not be UTF-8. A client cannot parse such a reply.
  if (IsUtf8(message_.id())) {
    reply.mutable_infer_response()->set_id(message_.id());
  }
  return Reply(reply.SerializeAsString());
}

}  // namespace ragtime
