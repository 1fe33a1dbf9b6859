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

absl::StatusOr<Request> ModelInferCodec::Decode(const Served& served, Message& message) {
  const Signature& signature = (*served.model)->signature();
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
  RAGTIME_RETURN_IF_ERROR(CheckItem(**served.model, item));
  RAGTIME_RETURN_IF_ERROR(ChooseOutputs(signature, message));
  id_ = message.id();
  return Request{.model = *served.model, .items = {std::move(item)}, .outputs = outputs_};
}

absl::Status ModelInferCodec::ChooseOutputs(const Signature& signature, const Message& message) {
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

absl::StatusOr<ModelInferCodec::Reply> ModelInferCodec::Encode(const Served& served,
                                                               const Results& results) const {
  Reply reply;
  reply.set_model_name(served.name);
  reply.set_model_version(served.version);
  reply.set_id(id_);
  int64_t bytes = 0;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Tensor& tensor = results[i][0];
    RAGTIME_RETURN_IF_ERROR(CheckReplySize(bytes += tensor.byte_size()));
    auto& output = *reply.add_outputs();
    output.set_name((*served.model)->signature().outputs[outputs_[i]].name);
    output.set_datatype(std::string(DTypeName(tensor.dtype())));
    output.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    reply.add_raw_output_contents(tensor.data(), tensor.byte_size());
  }
  return reply;
}

}  // namespace ragtime
