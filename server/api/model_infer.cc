#include "server/api/model_infer.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/numbers.h"
#include "engine/model/items.h"
#include "engine/tensor/padding.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

using InputMessage = inference::ModelInferRequest::InferInputTensor;

constexpr const char* kMaskSuffix = ".mask";

// Triton's extensions that change where data lies, or what it means. Ignoring one would mislead.
absl::Status CheckParameters(const auto& parameters) {
  for (const char* name : {"shared_memory_region", "classification"}) {
    if (parameters.contains(name))
      return Unsupported("parameter {} is not supported", Quoted(name));
  }
  return absl::OkStatus();
}

// 0 if it is absent. Clients differ in which type they send.
absl::StatusOr<uint64_t> CountParameter(const inference::ModelInferRequest& message,
                                        const std::string& name) {
  const auto found = message.parameters().find(name);
  if (found == message.parameters().end()) return 0;
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return Invalid("parameter {:?} must be an integer, and not negative", name);
}

absl::StatusOr<std::optional<double>> PaddingParameter(const auto& parameters,
                                                       std::optional<double> fallback) {
  const auto found = parameters.find("padding_value");
  if (found == parameters.end()) return fallback;
  const inference::InferParameter& value = found->second;
  if (value.has_double_param()) return value.double_param();
  if (value.has_int64_param()) return static_cast<double>(value.int64_param());
  if (value.has_uint64_param()) return static_cast<double>(value.uint64_param());
  // tritonclient cannot send a float.
  if (double number = 0; absl::SimpleAtod(value.string_param(), &number)) return number;
  return Invalid("parameter \"padding_value\" must be a number");
}

absl::StatusOr<Tensor> DecodeContents(DType dtype, Shape shape,
                                      const inference::InferTensorContents& contents) {
  const auto from = [&](const auto& field) {
    return TensorFromValues(dtype, std::move(shape), field);
  };
  switch (dtype) {
    case DType::kBool:
      return from(contents.bool_contents());
    case DType::kInt8:
    case DType::kInt16:
    case DType::kInt32:
      return from(contents.int_contents());
    case DType::kInt64:
      return from(contents.int64_contents());
    case DType::kUint64:
      return from(contents.uint64_contents());
    case DType::kFloat32:
      return from(contents.fp32_contents());
    case DType::kFloat64:
      return from(contents.fp64_contents());
    default:
      return from(contents.uint_contents());
  }
}

// `raw` is null if the request's values are typed.
absl::StatusOr<Tensor> DecodeTensor(const InputMessage& input, std::string* raw) {
  RAGTIME_RETURN_IF_ERROR(CheckParameters(input.parameters()));
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, ParseDType(input.datatype()));
  Shape shape(input.shape().begin(), input.shape().end());
  if (raw == nullptr) return DecodeContents(dtype, std::move(shape), input.contents());
  if (input.contents().ByteSizeLong() > 0) return Invalid("raw and typed contents cannot be mixed");
  return Tensor::FromBytes(dtype, std::move(shape), std::move(*raw));
}

// Padding that nobody expects could not be told from real values.
absl::Status CheckOneShape(const std::vector<Tensor>& rows) {
  for (const Tensor& row : rows) {
    if (row.shape() == rows[0].shape()) continue;
    return Invalid(
        "the model takes one row at a time, and the rows' results have the shapes {} and {}. Ask "
        "for "
        "this output's mask, or send the parameter padding_value, to have them padded",
        ToString(rows[0].shape()), ToString(row.shape()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Request> ModelInferCodec::Decode(const Servable& servable, const Limits& limits) {
  inference::ModelInferRequest message = std::move(message_);
  message_ = {};
  message_.set_id(message.id());
  RAGTIME_RETURN_IF_ERROR(DecodeInputs(servable, limits, message));
  RAGTIME_RETURN_IF_ERROR(ChooseOutputs(config_signature_->signature(), message));
  RAGTIME_ASSIGN_OR_RETURN(const uint64_t priority, CountParameter(message, "priority"));
  RAGTIME_ASSIGN_OR_RETURN(const uint64_t timeout, CountParameter(message, "timeout"));

  Request request = {.model = servable.model,
                     .items = std::move(split_.items),
                     .queueing = servable.config.QueueingFor(priority, timeout)};
  request.of_sequences = request.items.size() > 1 || split_.kind == BatchSplit::kLengths;
  for (const Chosen& chosen : chosen_)
    request.outputs.push_back({config_signature_->ModelOutput(chosen.output)});
  return request;
}

int64_t ModelInferCodec::CountInferences(const Request& request) const {
  return split_.kind == BatchSplit::kWhole ? rows_ : std::ssize(request.items);
}

absl::Status ModelInferCodec::DecodeInputs(const Servable& servable, const Limits& limits,
                                           inference::ModelInferRequest& message) {
  const bool raw = !message.raw_input_contents().empty();
  if (raw && message.raw_input_contents_size() != message.inputs_size()) {
    return Invalid("there are {} inputs, but {} raw contents", message.inputs_size(),
                   message.raw_input_contents_size());
  }
  const ConfigSignature& config_signature = servable.config_signature;
  Item tensors(config_signature.signature().inputs.size());
  Tensor lengths;
  for (int i = 0; i < message.inputs_size(); ++i) {
    const InputMessage& input = message.inputs(i);
    const absl::StatusOr<int> index = config_signature.signature().FindInput(input.name());
    if (!index.ok() && input.name() != kLengthsInput) return index.status();
    Tensor& place = index.ok() ? tensors[*index] : lengths;
    if (place.present()) return Invalid("input {:?} is given twice", input.name());
    absl::StatusOr<Tensor> tensor =
        DecodeTensor(input, raw ? message.mutable_raw_input_contents(i) : nullptr);
    if (!tensor.ok()) return Within(fmt::format("input {:?}", input.name()), tensor.status());
    place = *std::move(tensor);
  }
  const bool cut = lengths.present() || servable.model->signature().lengths_from;
  RAGTIME_ASSIGN_OR_RETURN(tensors, CheckInputs(servable, std::move(tensors), cut));
  rows_ = config_signature_->CountRows(tensors);
  RAGTIME_ASSIGN_OR_RETURN(
      split_, BatchSplit::Make(*servable.model, std::move(tensors), lengths,
                               config_signature.has_max_batch_size(), limits.sequences));
  return absl::OkStatus();
}

absl::StatusOr<Item> ModelInferCodec::CheckInputs(const Servable& servable, Item tensors,
                                                  bool cut) {
  config_signature_ = &servable.config_signature;
  absl::StatusOr<Item> admitted = config_signature_->CheckInputs(tensors, cut);
  if (admitted.ok() || !servable.second_config_signature) return admitted;
  absl::StatusOr<Item> second =
      servable.second_config_signature->CheckInputs(std::move(tensors), cut);
  if (!second.ok()) return admitted;
  config_signature_ = &*servable.second_config_signature;
  return second;
}

absl::Status ModelInferCodec::ChooseOutputs(const Signature& signature,
                                            const inference::ModelInferRequest& message) {
  RAGTIME_ASSIGN_OR_RETURN(const std::optional<double> for_all,
                           PaddingParameter(message.parameters(), std::nullopt));
  for (const auto& requested : message.outputs()) {
    RAGTIME_RETURN_IF_ERROR(CheckParameters(requested.parameters()));
    RAGTIME_ASSIGN_OR_RETURN(const std::optional<double> own,
                             PaddingParameter(requested.parameters(), for_all));
    RAGTIME_RETURN_IF_ERROR(Choose(signature, requested.name(), own));
  }
  if (message.outputs().empty()) {
    for (const TensorSpec& spec : signature.outputs)
      RAGTIME_RETURN_IF_ERROR(Choose(signature, spec.name, for_all));
  }
  for (Chosen& chosen : chosen_) {
    const TensorSpec& spec = signature.outputs[chosen.output];
    chosen.mask |= split_.kind == BatchSplit::kLengths && spec.sequence_axis &&
                   !signature.FindOutput(spec.name + kMaskSuffix).ok();
  }
  return absl::OkStatus();
}

absl::Status ModelInferCodec::Choose(const Signature& signature, const std::string& name,
                                     std::optional<double> padding_value) {
  absl::StatusOr<int> index = signature.FindOutput(name);
  const bool mask = !index.ok() && name.ends_with(kMaskSuffix);
  if (mask) index = signature.FindOutput(name.substr(0, name.rfind(kMaskSuffix)));
  RAGTIME_RETURN_IF_ERROR(index.status());
  const TensorSpec& spec = signature.outputs[*index];
  const bool rows_are_steps = split_.kind == BatchSplit::kRows && spec.sequence_axis == 0;
  if (mask && (!spec.sequence_axis || rows_are_steps))
    return Invalid("output {:?} has no sequence axis, and so no mask", spec.name);
  if (mask && split_.kind == BatchSplit::kWhole) {
    return Invalid("output {:?} needs the input {:?}, or the setting lengths_from", name,
                   kLengthsInput);
  }

  const auto found = std::ranges::find(chosen_, *index, &Chosen::output);
  Chosen& chosen = found != chosen_.end() ? *found : chosen_.emplace_back(Chosen{*index});
  if (std::exchange(mask ? chosen.mask : chosen.values, true)) {
    return Invalid("output {:?} is asked for twice", name);
  }
  if (mask || split_.kind == BatchSplit::kWhole) return absl::OkStatus();
  RAGTIME_ASSIGN_OR_RETURN(chosen.padding,
                           Within(fmt::format("output {:?}", name),
                                  PaddingScalar(spec.dtype, padding_value.value_or(0))));
  chosen.padding_was_asked_for = padding_value.has_value();
  return absl::OkStatus();
}

absl::Status ModelInferCodec::Fill(const Servable& servable, const Limits& limits, Results results,
                                   inference::ModelInferResponse& reply) const {
  reply.set_model_name(servable.name);
  reply.set_model_version(servable.version);
  reply.set_id(message_.id());
  for (size_t i = 0; i < chosen_.size(); ++i) {
    const absl::Status status = AddOutput(limits, chosen_[i], std::move(results[i]), reply);
    if (status.ok()) continue;
    return Within(
        fmt::format("output {:?}", config_signature_->signature().outputs[chosen_[i].output].name),
        status);
  }
  return absl::OkStatus();
}

absl::Status ModelInferCodec::AddOutput(const Limits& limits, const Chosen& chosen,
                                        std::vector<Tensor> results,
                                        inference::ModelInferResponse& reply) const {
  TensorSpec spec = config_signature_->signature().outputs[chosen.output];
  const auto check_room = [&](int64_t bytes) {
    for (const std::string& earlier : reply.raw_output_contents()) bytes += std::ssize(earlier);
    return CheckReplySize(bytes, limits.reply_bytes);
  };
  const auto add = [&](const std::string& name, DType dtype, const Shape& shape,
                       std::string bytes) {
    auto& output = *reply.add_outputs();
    output.set_name(name);
    output.set_datatype(std::string(DTypeName(dtype)));
    output.mutable_shape()->Add(shape.begin(), shape.end());
    reply.add_raw_output_contents(std::move(bytes));
  };

  if (split_.kind == BatchSplit::kWhole) {
    const Tensor whole =
        rows_ == 1 ? config_signature_->RestoreBatchAxis(chosen.output, results[0]) : results[0];
    RAGTIME_RETURN_IF_ERROR(check_room(whole.byte_size()));
    RAGTIME_ASSIGN_OR_RETURN(const Shape shape,
                             config_signature_->ShownShape(chosen.output, whole.shape()));
    add(spec.name, spec.dtype, shape, std::string(whole.data<char>(), whole.byte_size()));
    return absl::OkStatus();
  }
  if (split_.kind == BatchSplit::kRows) {
    // max_batch_size makes the first axis the batch's, whatever the model's own axes are.
    spec.batch_axis = 0;
    if (spec.sequence_axis == 0) spec.sequence_axis.reset();
    for (Tensor& result : results)
      result = config_signature_->RestoreBatchAxis(chosen.output, result);
    if (!chosen.mask && !chosen.padding_was_asked_for)
      RAGTIME_RETURN_IF_ERROR(CheckOneShape(results));
  }
  const PaddedOutput::Options options =
      split_.Padding(config_signature_->ModelOutput(chosen.output));
  RAGTIME_ASSIGN_OR_RETURN(const PaddedOutput padded,
                           PaddedOutput::Of(spec, std::move(results), options));
  if (chosen.values) {
    RAGTIME_RETURN_IF_ERROR(check_room(padded.byte_size()));
    RAGTIME_ASSIGN_OR_RETURN(const Shape shape,
                             config_signature_->ShownShape(chosen.output, padded.shape()));
    add(spec.name, spec.dtype, shape, padded.Values(chosen.padding));
  }
  if (chosen.mask) {
    RAGTIME_RETURN_IF_ERROR(check_room(CountElements(padded.mask_shape())));
    add(spec.name + kMaskSuffix, DType::kBool, padded.mask_shape(), padded.Mask());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Codec::Message>> ModelInferCodec::Encode(const Servable& servable,
                                                                        const Limits& limits,
                                                                        Results results) const {
  auto reply = std::make_unique<inference::ModelInferResponse>();
  RAGTIME_RETURN_IF_ERROR(Fill(servable, limits, std::move(results), *reply));
  return reply;
}

std::unique_ptr<inference::ModelStreamInferResponse> StreamInferCodec::NewReply() const {
  auto reply = std::make_unique<inference::ModelStreamInferResponse>();
  inference::ModelInferResponse& response = *reply->mutable_infer_response();
  response.set_id(message_.id());
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
  return reply;
}

absl::StatusOr<std::unique_ptr<Codec::Message>> StreamInferCodec::Encode(const Servable& servable,
                                                                         const Limits& limits,
                                                                         Results results) const {
  auto reply = NewReply();
  RAGTIME_RETURN_IF_ERROR(
      Fill(servable, limits, std::move(results), *reply->mutable_infer_response()));
  return reply;
}

std::unique_ptr<Codec::Message> StreamInferCodec::EncodeFailure(const absl::Status& failure) const {
  auto reply = NewReply();
  // After a message that did not parse, the id may be no UTF-8, and the client would choke on it.
  if (!google::protobuf::internal::IsStructurallyValidUTF8(message_.id())) {
    reply->mutable_infer_response()->clear_id();
  }
  reply->set_error_message(failure.ToString());
  return reply;
}

}  // namespace ragtime
