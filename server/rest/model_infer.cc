// The Open Inference Protocol's route for inference, with Triton's extension for binary tensors.

#include "server/api/model_infer.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "engine/json/writer.h"
#include "server/api/infer_request.h"
#include "server/core/tensor_parsing.h"
#include "server/rest/json_codec.h"
#include "server/rest/json_replies.h"
#include "server/rest/json_tensors.h"
#include "server/rest/routes.h"

namespace ragtime {
namespace {

void ReadParameters(JsonValue object, InferParameters& parameters) {
  object.ForEachMember([&](const std::string& name, JsonValue value) {
    inference::InferParameter& parameter = parameters[name];
    if (value.is_bool()) {
      parameter.set_bool_param(value.Bool());
    } else if (value.is_string()) {
      parameter.set_string_param(value.String());
    } else if (value.is_integer() && value.Number() >= 0) {
      parameter.set_uint64_param(value.Unsigned());
    } else if (value.is_number()) {
      parameter.set_double_param(value.Number());
    }
  });
}

Shape WithoutOnes(Shape shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), 1), shape.end());
  return shape;
}

// Returns the bytes of an input's "data", which is flat or else nested as its shape says.
std::string ReadData(JsonValue input, const Shape& shape) {
  const JsonValue data = input["data"];
  const absl::StatusOr<DType> dtype = ParseDType(input["datatype"].String());
  if (!dtype.ok() || !CheckShape(shape).ok()) return "";  // Decode has the errors for these.
  if (!data.is_array()) data.Expected("an array");
  const auto check_nesting = [&](const Shape& given) {
    const Shape nesting = WithoutOnes(given);
    if (!data.ok()) return;
    if (CountElements(given) != CountElements(shape) ||
        (nesting.size() > 1 && nesting != WithoutOnes(shape)))
      data.Fail(
          fmt::format("has the shape {}, which does not fit {}", ToString(given), ToString(shape)));
  };
  if (*dtype == DType::kString) {
    const JsonStrings strings = JsonStrings::Read(data);
    check_nesting(strings.shape);
    std::string records;
    for (const std::string& text : strings.values) AppendRecord(text, records);
    return records;
  }
  const JsonNumbers numbers = JsonNumbers::Read(data);
  check_nesting(numbers.shape);
  absl::StatusOr<std::string> bytes = numbers.ToBytes(*dtype);
  if (bytes.ok()) return *std::move(bytes);
  data.Fail(fmt::format("is wrong: {}", MessageOf(bytes.status())));
  return "";
}

class JsonModelInfer final : public JsonCodec<ModelInferCodec> {
 public:
  using JsonCodec::JsonCodec;

 private:
  void Read(const JsonDocument& document, std::string_view& binary) override {
    const JsonValue body = document.root();
    message_.set_model_name(http_.groups[0]);
    message_.set_model_version(http_.groups[1]);
    message_.set_id(body["id"].StringOr(""));
    if (http_.priority > 0)
      (*message_.mutable_parameters())["priority"].set_uint64_param(http_.priority);
    ReadParameters(body["parameters"], *message_.mutable_parameters());
    is_binary_by_default_ = body["parameters"]["binary_data_output"].BoolOr(false);

    if (!body["inputs"].is_array()) body["inputs"].Expected("an array");
    for (const JsonValue input : body["inputs"]) {
      if (input.ok()) ReadInput(input, binary);
    }
    for (const JsonValue output : body["outputs"]) {
      if (!output.ok()) break;
      auto& added = *message_.add_outputs();
      added.set_name(output["name"].String());
      ReadParameters(output["parameters"], *added.mutable_parameters());
      is_binary_[added.name()] = output["parameters"]["binary_data"].BoolOr(is_binary_by_default_);
    }
  }

  void ReadInput(JsonValue input, std::string_view& binary) {
    auto& added = *message_.add_inputs();
    added.set_name(input["name"].String());
    added.set_datatype(input["datatype"].String());
    if (!input["shape"].is_array()) input["shape"].Expected("an array");
    for (const JsonValue size : input["shape"]) added.add_shape(size.Int());
    ReadParameters(input["parameters"], *added.mutable_parameters());

    std::string& bytes = *message_.add_raw_input_contents();
    const JsonValue size = input["parameters"]["binary_data_size"];
    if (!size.is_null()) {
      if (!input["data"].is_null()) input["data"].Fail("cannot be given with binary_data_size");
      bytes = binary.substr(0, size.Int(0, std::ssize(binary)));
      binary.remove_prefix(bytes.size());
    } else if (CheckTensorParameters(added.parameters()).ok()) {
      bytes = ReadData(input, {added.shape().begin(), added.shape().end()});
    }
  }

  static Reply DataOf(const inference::ModelInferResponse::InferOutputTensor& output,
                      Contents contents) {
    if (const auto* classes = std::get_if<Classes>(&contents)) {
      return JsonList(
          classes->size(), classes->held_bytes(),
          [classes = *classes](int64_t i, std::string& to) { to += JsonString(classes[i]); });
    }
    return JsonArray(std::get<TensorBytes>(std::move(contents)),
                     DTypeNamed(output.datatype()).value_or(DType::kBool),
                     {CountElements(output.shape())});
  }

  Reply Write(const inference::ModelInferResponse& response,
              std::vector<Contents> contents) const override {
    Reply json(
        fmt::format(R"({{"model_name":{},"model_version":{},{}"outputs":[)",
                    JsonString(response.model_name()), JsonString(response.model_version()),
                    response.id().empty() ? "" : R"("id":)" + JsonString(response.id()) + ","));
    std::optional<Reply> binary;
    for (int i = 0; i < response.outputs_size(); ++i) {
      const auto& output = response.outputs(i);
      const std::string start = fmt::format(R"({}{{"name":{},"datatype":"{}","shape":[{}],)",
                                            i > 0 ? "," : "", JsonString(output.name()),
                                            output.datatype(), absl::StrJoin(output.shape(), ","));
      const auto choice = is_binary_.find(output.name());
      if (choice != is_binary_.end() ? !choice->second : !is_binary_by_default_) {
        json.Append(Between(start + R"("data":)", DataOf(output, std::move(contents[i])), "}"));
        continue;
      }
      Reply bytes = RawBytes(std::move(contents[i]));
      json.Append(
          Reply(fmt::format(R"({}"parameters":{{"binary_data_size":{}}}}})", start, bytes.size())));
      if (!binary) binary.emplace();
      binary->Append(std::move(bytes));
    }
    json.Append(Reply("]}"));
    if (!binary) return json;
    *http_.reply_fields = {{"Content-Type", "application/octet-stream"},
                           {"Inference-Header-Content-Length", std::to_string(json.size())}};
    json.Append(*std::move(binary));
    return json;
  }

  bool is_binary_by_default_ = false;
  std::map<std::string, bool> is_binary_;  // For each output that the request names.
};

}  // namespace

HttpRoute ModelInferRoute() {
  return InferenceRoute<JsonModelInfer>(kModelPattern + "/infer", HttpApi::kOpenInference);
}

}  // namespace ragtime
