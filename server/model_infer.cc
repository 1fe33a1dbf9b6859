#include "server/model_infer.h"

#include <algorithm>
#include <numeric>

#include "engine/model/items.h"
#include "server/wire.h"

namespace ragtime {
namespace {

using InputMessage = inference::ModelInferRequest::InferInputTensor;

// Triton's extensions that change where data lies, or what it means. Ignoring one would mislead.
absl::Status CheckParameters(const auto& parameters) {
  for (const char* name : {"shared_memory_region", "classification"}) {
    if (parameters.contains(name)) return Unsupported("parameter {:?} is not supported", name);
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

}  // namespace

absl::StatusOr<Request> ModelInferCodec::Decode(const Served& served, const Limits& limits) {
  inference::ModelInferRequest message = std::move(message_);
  message_ = {};
  message_.set_id(message.id());
  const Signature& signature = served.contract.signature();
  const bool raw = !message.raw_input_contents().empty();
  if (raw && message.raw_input_contents_size() != message.inputs_size()) {
    return Invalid("there are {} inputs, but {} raw contents", message.inputs_size(),
                   message.raw_input_contents_size());
  }
  Item item(signature.inputs.size());
  for (int i = 0; i < message.inputs_size(); ++i) {
    const InputMessage& input = message.inputs(i);
    RAGTIME_ASSIGN_OR_RETURN(const int index, signature.FindInput(input.name()));
    if (item[index].present()) return Invalid("input {:?} is given twice", input.name());
    absl::StatusOr<Tensor> tensor =
        DecodeTensor(input, raw ? message.mutable_raw_input_contents(i) : nullptr);
    if (!tensor.ok()) return Within(fmt::format("input {:?}", input.name()), tensor.status());
    item[index] = *std::move(tensor);
  }
  RAGTIME_RETURN_IF_ERROR(ChooseOutputs(signature, message));
  RAGTIME_ASSIGN_OR_RETURN(const uint64_t priority, CountParameter(message, "priority"));
  RAGTIME_ASSIGN_OR_RETURN(const uint64_t timeout, CountParameter(message, "timeout"));

  Request request = {.model = served.model,
                     .queueing = served.config.QueueingFor(priority, timeout)};
  RAGTIME_ASSIGN_OR_RETURN(
      request.items, served.contract.ToItems(*served.model, std::move(item), limits.sequences));
  request.of_sequences = request.items.size() > 1;
  for (const int output : outputs_) request.outputs.push_back(served.contract.ModelOutput(output));
  return request;
}

absl::Status ModelInferCodec::ChooseOutputs(const Signature& signature,
                                            const inference::ModelInferRequest& message) {
  for (const auto& requested : message.outputs()) {
    RAGTIME_ASSIGN_OR_RETURN(const int index, signature.FindOutput(requested.name()));
    RAGTIME_RETURN_IF_ERROR(CheckParameters(requested.parameters()));
    if (std::ranges::count(outputs_, index) > 0) {
      return Invalid("output {:?} is asked for twice", requested.name());
    }
    outputs_.push_back(index);
  }
  if (outputs_.empty()) {
    outputs_.resize(signature.outputs.size());
    std::iota(outputs_.begin(), outputs_.end(), 0);
  }
  return absl::OkStatus();
}

absl::Status ModelInferCodec::Fill(const Served& served, const Limits& limits, Results results,
                                   inference::ModelInferResponse& reply) const {
  reply.set_model_name(served.name);
  reply.set_model_version(served.version);
  reply.set_id(message_.id());
  int64_t bytes = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const std::string& name = served.contract.signature().outputs[outputs_[i]].name;
    RAGTIME_ASSIGN_OR_RETURN(
        const Tensor tensor,
        Within(fmt::format("output {:?}", name),
               served.contract.Join(outputs_[i], std::move(results[i]), limits.reply_bytes)));
    RAGTIME_RETURN_IF_ERROR(CheckReplySize(bytes += tensor.byte_size(), limits.reply_bytes));
    auto& output = *reply.add_outputs();
    output.set_name(name);
    output.set_datatype(std::string(DTypeName(tensor.dtype())));
    output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    reply.add_raw_output_contents(tensor.data(), tensor.byte_size());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Codec::Message>> ModelInferCodec::Encode(const Served& served,
                                                                        const Limits& limits,
                                                                        Results results) const {
  auto reply = std::make_unique<inference::ModelInferResponse>();
  RAGTIME_RETURN_IF_ERROR(Fill(served, limits, std::move(results), *reply));
  return reply;
}

std::unique_ptr<inference::ModelStreamInferResponse> StreamInferCodec::NewReply() const {
  auto reply = std::make_unique<inference::ModelStreamInferResponse>();
  inference::ModelInferResponse& response = *reply->mutable_infer_response();
  response.set_id(message_.id());
  (*response.mutable_parameters())["triton_final_response"].set_bool_param(true);
  return reply;
}

absl::StatusOr<std::unique_ptr<Codec::Message>> StreamInferCodec::Encode(const Served& served,
                                                                         const Limits& limits,
                                                                         Results results) const {
  auto reply = NewReply();
  RAGTIME_RETURN_IF_ERROR(
      Fill(served, limits, std::move(results), *reply->mutable_infer_response()));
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
