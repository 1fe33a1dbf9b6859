#include "server/api/infer_request.h"

#include "absl/strings/numbers.h"
#include "server/api/batch_split.h"
#include "server/core/tensor_parsing.h"

namespace ragtime {
namespace {

using InputMessage = inference::ModelInferRequest::InferInputTensor;

absl::StatusOr<Tensor> DecodeContents(DType dtype, Shape shape,
                                      const inference::InferTensorContents& contents) {
  const auto from = [&](const auto& field) {
    return TensorFromValues(dtype, std::move(shape), field);
  };
  switch (dtype) {
    case DType::kString:
      return TensorFromStrings(std::move(shape), contents.bytes_contents());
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

// `raw` is the input's raw contents, or null if the request has typed contents.
absl::StatusOr<Tensor> DecodeTensor(const InputMessage& input, std::string* raw) {
  RAGTIME_RETURN_IF_ERROR(CheckTensorParameters(input.parameters()));
  RAGTIME_ASSIGN_OR_RETURN(const DType dtype, ParseDType(input.datatype()));
  Shape shape(input.shape().begin(), input.shape().end());
  if (raw == nullptr) return DecodeContents(dtype, std::move(shape), input.contents());
  if (input.contents().ByteSizeLong() > 0) return Invalid("raw and typed contents cannot be mixed");
  return Tensor::FromBytes(dtype, std::move(shape), std::move(*raw));
}

absl::StatusOr<bool> ReadFlag(const InferParameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return false;
  if (found->second.has_bool_param()) return found->second.bool_param();
  return Invalid("parameter {:?} must be true or false", name);
}

// As in Triton, the number 0 and the empty text are no id, and an INT64 is read as unsigned.
absl::StatusOr<std::string> ReadSequenceId(const InferParameters& parameters) {
  const auto found = parameters.find("sequence_id");
  if (found == parameters.end()) return "";
  const inference::InferParameter& value = found->second;
  if (value.has_string_param()) return value.string_param();
  if (!value.has_int64_param() && !value.has_uint64_param())
    return Invalid("parameter \"sequence_id\" must be an integer or a text");
  const uint64_t number = value.has_int64_param() ? value.int64_param() : value.uint64_param();
  return number != 0 ? std::to_string(number) : "";
}

}  // namespace

absl::Status CheckTensorParameters(const InferParameters& parameters) {
  if (!parameters.contains("shared_memory_region")) return absl::OkStatus();
  return Unsupported("parameter \"shared_memory_region\" is not supported");
}

absl::StatusOr<uint64_t> ReadUnsigned(const InferParameters& parameters, const std::string& name) {
  const auto found = parameters.find(name);
  if (found == parameters.end()) return 0;
  // Clients differ in which type of integer they send.
  const inference::InferParameter& value = found->second;
  if (value.has_uint64_param()) return value.uint64_param();
  if (value.has_int64_param() && value.int64_param() >= 0) return value.int64_param();
  return Invalid("parameter {:?} must be an integer, and not negative", name);
}

absl::StatusOr<std::optional<double>> ReadPaddingValue(const InferParameters& parameters,
                                                       std::optional<double> fallback) {
  const auto found = parameters.find("padding_value");
  if (found == parameters.end()) return fallback;
  const inference::InferParameter& value = found->second;
  if (value.has_double_param()) return value.double_param();
  if (value.has_int64_param()) return static_cast<double>(value.int64_param());
  if (value.has_uint64_param()) return static_cast<double>(value.uint64_param());
  // tritonclient cannot send a float, so the number may also come as a string.
  if (double number = 0; absl::SimpleAtod(value.string_param(), &number)) return number;
  return Invalid("parameter \"padding_value\" must be a number");
}

absl::StatusOr<Chunk> ReadSequenceParameters(const inference::ModelInferRequest& message) {
  Chunk chunk = {.version = message.model_version(), .has_inputs = !message.inputs().empty()};
  const InferParameters& parameters = message.parameters();
  RAGTIME_ASSIGN_OR_RETURN(chunk.id, ReadSequenceId(parameters));
  RAGTIME_ASSIGN_OR_RETURN(chunk.starts, ReadFlag(parameters, "sequence_start"));
  RAGTIME_ASSIGN_OR_RETURN(chunk.ends, ReadFlag(parameters, "sequence_end"));
  RAGTIME_ASSIGN_OR_RETURN(chunk.number, ReadUnsigned(parameters, "sequence_chunk"));
  return chunk;
}

absl::StatusOr<InferInputs> ReadInputs(const Signature& signature,
                                       inference::ModelInferRequest& message) {
  const bool is_raw = !message.raw_input_contents().empty();
  if (is_raw && message.raw_input_contents_size() != message.inputs_size()) {
    return Invalid("there are {} inputs, but {} raw contents", message.inputs_size(),
                   message.raw_input_contents_size());
  }
  InferInputs inputs = {.tensors = Item(signature.inputs.size())};
  for (int i = 0; i < message.inputs_size(); ++i) {
    const InputMessage& input = message.inputs(i);
    const absl::StatusOr<int> index = signature.FindInput(input.name());
    if (!index.ok() && input.name() != kLengthsInput) return index.status();
    Tensor& destination = index.ok() ? inputs.tensors[*index] : inputs.lengths;
    if (destination.present()) return Invalid("input {:?} is given twice", input.name());
    absl::StatusOr<Tensor> tensor =
        DecodeTensor(input, is_raw ? message.mutable_raw_input_contents(i) : nullptr);
    if (!tensor.ok()) return Within(fmt::format("input {:?}", input.name()), tensor.status());
    destination = *std::move(tensor);
  }
  return inputs;
}

}  // namespace ragtime
