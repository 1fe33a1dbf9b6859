// Predict, in JSON.

#include "server/api/predict.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "engine/json/writer.h"
#include "server/rest/json_codec.h"
#include "server/rest/json_replies.h"
#include "server/rest/json_tensors.h"
#include "server/rest/routes.h"

namespace ragtime {
namespace {

// A mistyped option would otherwise change the answer in silence.
void RefuseOtherKeys(JsonValue object, std::initializer_list<absl::string_view> keys) {
  object.ForEachMember([&](const std::string& key, JsonValue value) {
    if (std::ranges::count(keys, key) == 0) value.Fail("is none of " + absl::StrJoin(keys, ", "));
  });
}

// Returns the shape of the values.
Shape ReadValues(JsonValue value, v1::Sequence& sequence) {
  if (JsonStrings::AreIn(value)) {
    JsonStrings strings = JsonStrings::Read(value);
    for (std::string& text : strings.values) sequence.add_strings(std::move(text));
    return strings.shape;
  }
  const JsonNumbers numbers = JsonNumbers::Read(value);
  const auto is_int64 = [](long double x) {
    return x == std::trunc(x) && x >= INT64_MIN && x <= INT64_MAX && (x != 0 || !std::signbit(x));
  };
  const bool are_integers = std::ranges::all_of(numbers.values, is_int64);
  for (const long double number : numbers.values) {
    if (are_integers) {
      sequence.add_integers(static_cast<int64_t>(number));
    } else if (static_cast<double>(number) == number || std::isnan(number)) {
      sequence.add_floats(static_cast<double>(number));
    } else {
      value.Fail("has an integer that fits neither INT64 nor FP64");
      break;
    }
  }
  return numbers.shape;
}

// An index is a list with a number for each axis, or just the number if there is one axis.
void ReadSparse(JsonValue value, v1::Sequence& sequence) {
  RefuseOtherKeys(value, {"indices", "values", "shape"});
  const JsonValue indices = value["indices"], values = value["values"];
  if (!values.is_array() || ReadValues(values, sequence).size() != 1)
    values.Expected("a list of numbers");
  if (!indices.is_array() || indices.size() != values.size())
    indices.Expected("a list with an index for each value");
  auto& all = *sequence.mutable_sparse()->mutable_indices();
  const auto count_axes = [](JsonValue index) { return index.is_array() ? index.size() : 1; };
  for (const JsonValue index : indices) {
    if (count_axes(index) != count_axes(indices.At(0)))
      return index.Expected("as long as the first index");
    if (!index.is_array()) {
      all.Add(index.Int());
      continue;
    }
    for (const JsonValue each : index) all.Add(each.Int());
  }
  for (const JsonValue size : value["shape"]) sequence.mutable_shape()->add_sizes(size.Int());
}

void ReadSequence(JsonValue value, v1::Sequence& sequence) {
  if (value.is_object()) return ReadSparse(value, sequence);
  const Shape shape = ReadValues(value, sequence);
  sequence.mutable_shape()->mutable_sizes()->Add(shape.begin(), shape.end());
}

// `sequences` is a list, or one scalar for all.
void ReadInput(const std::string& name, JsonValue sequences, v1::Input& input) {
  input.set_name(name);
  if (!sequences.is_array()) return ReadSequence(sequences, *input.add_sequences());
  for (const JsonValue each : sequences) {
    if (each.ok()) ReadSequence(each, *input.add_sequences());
  }
}

void ReadText(JsonValue value, v1::Text& text) {
  if (value.is_array() && value.size() != 2) return value.Expected("a text, or a pair of texts");
  text.set_text((value.is_array() ? value.At(0) : value).String());
  if (value.is_array()) text.set_pair(value.At(1).String());
}

void ReadOutput(JsonValue value, v1::RequestedOutput& output) {
  if (!value.is_object()) return output.set_name(value.String());
  RefuseOtherKeys(value,
                  {"name", "padding_value", "omit_mask", "reduction", "normalize", "nonzeros"});
  output.set_name(value["name"].StringOr(""));
  output.set_padding_value(value["padding_value"].NumberOr(0));
  output.set_omit_mask(value["omit_mask"].BoolOr(false));
  output.set_normalize(value["normalize"].BoolOr(false));
  output.set_nonzeros(value["nonzeros"].BoolOr(false));
  v1::Reduction reduction = v1::NONE;
  if (!Reduction_Parse(absl::AsciiStrToUpper(value["reduction"].StringOr("none")), &reduction)) {
    value["reduction"].Expected("none, mean, max, first, last or argmax");
  }
  output.set_reduction(reduction);
}

void ReadElement(JsonValue value, v1::Element& element) {
  if (!value.is_array()) return element.add_indices(value.Int());
  for (const JsonValue index : value) element.add_indices(index.Int());
}

void ReadGradient(JsonValue value, v1::Gradient& gradient) {
  RefuseOtherKeys(value, {"output", "input", "element", "elements", "method", "points"});
  gradient.set_output(value["output"].StringOr(""));
  gradient.set_input(value["input"].StringOr(""));
  if (!value["element"].is_null()) {
    if (!value["elements"].is_null()) value.Fail("may have element or elements, but not both");
    ReadElement(value["element"], *gradient.add_elements());
  }
  for (const JsonValue each : value["elements"]) ReadElement(each, *gradient.add_elements());
  v1::Gradient::Method method = v1::Gradient::PLAIN;
  if (!v1::Gradient::Method_Parse(absl::AsciiStrToUpper(value["method"].StringOr("plain")),
                                  &method))
    value["method"].Expected("plain, times_input or integrated");
  gradient.set_method(method);
  gradient.set_points(std::min<int64_t>(value["points"].OptionalInt(1).value_or(0), UINT32_MAX));
}

void ReadSequenceFields(JsonValue body, v1::PredictRequest& message) {
  const JsonValue id = body["sequence_id"];
  if (!id.is_number()) {
    message.set_sequence_id(id.StringOr(""));
  } else if (id.Unsigned() != 0) {
    message.set_sequence_id(std::to_string(id.Unsigned()));
  }
  message.set_sequence_start(body["sequence_start"].BoolOr(false));
  message.set_sequence_end(body["sequence_end"].BoolOr(false));
  if (!body["sequence_chunk"].is_null())
    message.set_sequence_chunk(body["sequence_chunk"].Unsigned());
}

std::string ListOf(const auto& numbers) { return "[" + absl::StrJoin(numbers, ",") + "]"; }

// Returns a further member of an object, or nothing if there are no lists of spans.
std::string SpansMember(const char* key, const google::protobuf::RepeatedPtrField<v1::Spans>& all) {
  if (all.empty()) return "";
  const auto write_span = [](std::string* to, const v1::Span& span) { *to += JsonOf(span); };
  const auto write_spans = [&](std::string* to, const v1::Spans& spans) {
    *to += "[" + absl::StrJoin(spans.spans(), ",", write_span) + "]";
  };
  return fmt::format(R"(,"{}":[{}])", key, absl::StrJoin(all, ",", write_spans));
}

class JsonPredict final : public JsonCodec<PredictCodec> {
 public:
  using JsonCodec::JsonCodec;

 private:
  int CountCopies() const override { return 4; }  // Each number may be a sequence of its own.

  void Read(const JsonDocument& document, std::string_view& /*binary*/) override {
    const JsonValue body = document.root();
    RefuseOtherKeys(body, {"model", "version", "inputs", "texts", "truncate", "prompt_name",
                           "outputs", "priority", "sequence_id", "sequence_start", "sequence_end",
                           "sequence_chunk", "gradient"});
    message_.set_model(ModelIn(body));
    if (message_.model().empty()) body["model"].Expected("a model's name");
    message_.set_version(body["version"].StringOr(""));
    message_.set_priority(body["priority"].is_null() ? http_.priority
                                                     : body["priority"].Unsigned());
    if (!body["truncate"].is_null()) message_.set_truncate(body["truncate"].Bool());
    message_.set_prompt_name(body["prompt_name"].StringOr(""));
    ReadSequenceFields(body, message_);
    if (!body["gradient"].is_null()) ReadGradient(body["gradient"], *message_.mutable_gradient());

    const JsonValue inputs = body["inputs"];
    if (inputs.is_array()) {
      ReadInput("", inputs, *message_.add_inputs());
    } else {
      inputs.ForEachMember([&](const std::string& name, JsonValue sequences) {
        ReadInput(name, sequences, *message_.add_inputs());
      });
    }
    for (const JsonValue text : body["texts"]) {
      if (text.ok()) ReadText(text, *message_.add_texts());
    }
    for (const JsonValue output : body["outputs"]) {
      if (output.ok()) ReadOutput(output, *message_.add_outputs());
    }
  }

  Reply Write(const v1::PredictResponse& response, std::vector<OutputData> outputs) const override {
    const auto quote = [](std::string* to, const std::string& name) { *to += JsonString(name); };
    Reply reply(fmt::format(R"({{"model":{},"version":{},"filled_inputs":[{}],"outputs":{{)",
                            JsonString(response.model()), JsonString(response.version()),
                            absl::StrJoin(response.filled_inputs(), ",", quote)));
    for (const char* comma = ""; OutputData & output : outputs) {
      reply.Append(Reply(std::exchange(comma, ",") + JsonString(output.description.name()) + ":"));
      reply.Append(WriteOutput(std::move(output)));
    }
    return Between("", std::move(reply),
                   "}" + SpansMember("spans", response.spans()) +
                       SpansMember("attributions", response.attributions()) + "}");
  }

  static Reply WriteOutput(OutputData data) {
    const v1::Output& output = data.description;
    const Shape shape(output.shape().begin(), output.shape().end());
    const auto write_shape = [](std::string* to, const v1::Shape& each) {
      *to += ListOf(each.sizes());
    };
    Reply reply(fmt::format(R"({{"datatype":"{}","shape":{},"sequence_shapes":[{}],"values":)",
                            output.datatype(), ListOf(shape),
                            absl::StrJoin(output.sequence_shapes(), ",", write_shape)));
    reply.Append(JsonArray(std::move(data.values),
                           DTypeNamed(output.datatype()).value_or(DType::kBool), shape));
    if (data.mask) {
      reply.Append(Reply(R"(,"mask":)"));
      reply.Append(JsonArray(*std::move(data.mask), DType::kBool,
                             {shape[0], shape[output.sequence_axis()]}));
    }
    if (output.sequence_axis() > 0) {
      reply.Append(Reply(fmt::format(R"(,"sequence_axis":{})", output.sequence_axis())));
    }
    reply.Append(Reply("}"));
    return reply;
  }
};

}  // namespace

HttpRoute PredictRoute() {
  return InferenceRoute<JsonPredict>("/ragtime/v1/predict", HttpApi::kOpenInference);
}

}  // namespace ragtime
