#include "client/cli/json_input.h"

#include <cmath>
#include <deque>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace ragtime::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMaxDepth = 40;

// Python writes NaN, Infinity and -Infinity, which the parser does not know. This spells them as
// null, and notes in `meanings` what each null of the result stands for.
std::string HideNonFinite(std::string_view text, std::deque<Json>& meanings) {
  const std::pair<std::string_view, Json> words[] = {
      {"null", nullptr}, {"NaN", NAN}, {"Infinity", INFINITY}, {"-Infinity", -INFINITY}};
  std::string result;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = std::ranges::find_if(
        words, [&](const auto& each) { return !in_string && text.starts_with(each.first); });
    if (word != std::end(words)) {
      meanings.push_back(word->second);
      result += fmt::format("{:<{}}", "null", word->first.size());
      text.remove_prefix(word->first.size());
      continue;
    }
    if (text[0] == '"') in_string = !in_string;
    const std::string_view piece = text.substr(0, in_string && text[0] == '\\' ? 2 : 1);
    result += piece;
    text.remove_prefix(piece.size());
  }
  return result;
}

absl::StatusOr<Json> Parse(absl::string_view text) {
  std::deque<Json> nulls;
  std::string hidden;
  if (absl::StrContains(text, "NaN") || absl::StrContains(text, "Infinity")) {
    hidden = HideNonFinite({text.data(), text.size()}, nulls);
    text = hidden;
  }
  // The parser would take a zero byte for the end of the text, and lose the rest.
  if (absl::StrContains(text, '\0')) return Invalid("it is not JSON in UTF-8: it has a zero byte");
  absl::Status status;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, Json& value) {
    if (event == Json::parse_event_t::value && value.is_null() && !nulls.empty()) {
      value = nulls.front();
      nulls.pop_front();
    }
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(value.get<std::string>()).second) {
      status.Update(Invalid("{} is given twice", Quoted(value.get<std::string>())));
    }
    if (depth > kMaxDepth) status.Update(Invalid("it nests more than {} deep", kMaxDepth));
    return status.ok();
  };
  try {
    Json json = Json::parse(text.begin(), text.end(), watch);
    RAGTIME_RETURN_IF_ERROR(status);
    return json;
  } catch (const Json::exception& error) {
    // This drops the prefix of "[json.exception.parse_error.101] parse error...".
    const std::string_view what = error.what();
    return Invalid("it is not JSON in UTF-8: {}", Quoted(what.substr(what.find("] ") + 2), 300));
  }
}

// Parses one line of JSON Lines. The errors give advice for files that only look like that format.
absl::StatusOr<Json> ParseLine(absl::string_view line) {
  absl::StatusOr<Json> record = Parse(line);
  const std::string trimmed = Trimmed(line);
  if (!record.ok() && absl::StrContains(trimmed, '\r')) {
    return Invalid("its lines end in CR alone; save it with LF or CRLF");
  }
  const bool lists_records =
      record.ok() && record->is_array() && !record->empty() && record->front().is_object();
  if (lists_records || trimmed == "[" || trimmed == "{") {
    return Invalid(
        "JSON Lines has one whole record on each line. If the file is one JSON value, give "
        "--input-format=json");
  }
  return record;
}

absl::Status Flatten(const Json& value, absl::Span<const int64_t> shape, bool of_strings,
                     std::vector<const Json*>& elements) {
  const bool is_element = of_strings ? value.is_string() : value.is_number() || value.is_boolean();
  if (value.is_array() ? shape.empty() || std::ssize(value) != shape[0]
                       : is_element && !shape.empty())
    return Invalid("the arrays within one sequence must all have the same shape");
  if (value.is_array()) {
    for (const Json& part : value)
      RAGTIME_RETURN_IF_ERROR(Flatten(part, shape.subspan(1), of_strings, elements));
    return absl::OkStatus();
  }
  if (is_element) {
    elements.push_back(&value);
    return absl::OkStatus();
  }
  const std::string held = value.is_string()   ? "text, " + Quoted(value.get<std::string>(), 30)
                           : value.is_object() ? "an object"
                                               : value.dump();
  return Invalid("it holds {}, where {} are needed", held, of_strings ? "strings" : "numbers");
}

Number NumberOf(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  return value.get<Number>();
}

// `in_list` says that the value is one of a list of sequences.
absl::Status AddValues(const Json& value, const v1::Port& input, bool in_list, Inputs& inputs) {
  std::vector<int64_t> shape;
  for (const Json* level = &value; level->is_array(); level = &level->front()) {
    shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  const bool of_strings = input.datatype() == "BYTES";
  std::vector<const Json*> elements;
  RAGTIME_RETURN_IF_ERROR(Flatten(value, shape, of_strings, elements));
  // A column of a table has the shape [1], and takes a scalar for that.
  if (shape.empty() && std::ranges::equal(input.shape().sizes(), std::array{1})) shape = {1};
  if (in_list && !elements.empty() && std::ssize(shape) + 1 == input.shape().sizes_size()) {
    return Invalid(
        "it has shape [{}], but the model takes a list of sequences of shape [{}]. If the whole "
        "list is one sequence, put it in another pair of brackets",
        absl::StrJoin(shape, ", "), absl::StrJoin(input.shape().sizes(), ", "));
  }
  if (!of_strings)
    return inputs.Add(input, shape, [&](size_t i) { return NumberOf(*elements[i]); });
  std::vector<std::string> strings(elements.size());
  std::ranges::transform(elements, strings.begin(),
                         [](const Json* each) { return each->get<std::string>(); });
  inputs.AddStrings(input, shape, strings);
  return absl::OkStatus();
}

absl::Status AddSequence(const Json& value, const std::string& name, bool in_list, Inputs& inputs) {
  RAGTIME_ASSIGN_OR_RETURN(const v1::Port* input, inputs.Find(name));
  return Within("input " + Quoted(input->name()), AddValues(value, *input, in_list, inputs));
}

bool IsId(const std::string& key, const Inputs& inputs) { return key == "id" && !inputs.Has(key); }

absl::Status SetId(int sequence, const Json& id, Inputs& inputs) {
  constexpr double kLargestExact = 0x1p53;
  if (id.is_number_float() && std::abs(id.get<double>()) > kLargestExact) {
    return Invalid("its id is too large a number to keep all its digits; put it in quotes");
  }
  inputs.SetId(sequence, id.dump());
  return absl::OkStatus();
}

// Returns the index in the request of the next sequence that comes from this object.
int NextPlace(const Json& object, const Inputs& inputs) {
  for (const auto& [name, value] : object.items()) {
    if (inputs.Has(name)) return inputs.Count(**inputs.Find(name));
  }
  return 0;
}

bool IsText(const Json& record, const Inputs& inputs) {
  if (!inputs.takes_texts()) return false;
  if (record.is_object())
    return record.contains(inputs.columns().text) && !inputs.Has(inputs.columns().text);
  return record.is_string() ||
         (!inputs.takes_strings() && record.is_array() && !record.empty() && record[0].is_string());
}

// An object's other keys, such as a title or a label, are passed over.
absl::Status AddText(const Json& record, Inputs& inputs) {
  Json texts = record.is_array() ? record : Json::array({record});
  if (record.is_array() && record.size() != 2) return Invalid("a list of texts must be a pair");
  if (record.is_object()) {
    if (record.contains("id"))
      RAGTIME_RETURN_IF_ERROR(SetId(inputs.CountTexts(), record["id"], inputs));
    const TextColumns& columns = inputs.columns();
    texts = Json::array({record[columns.text]});
    for (const std::string& key : columns.PairNames()) {
      if (record.contains(key) && !record[key].is_null()) texts.push_back(record[key]);
    }
    if (texts.size() > 2)
      return Invalid("it has both \"pair\" and \"text_pair\"; give --pair-column");
    if (texts.size() < 2 && !columns.pair.empty())
      return Invalid("it has no {}", Quoted(columns.pair));
  }
  for (const Json& text : texts) {
    if (!text.is_string()) return Invalid("it has {} where a text is needed", text.type_name());
  }
  return inputs.AddText(
      texts[0].get<std::string>(),
      texts.size() > 1 ? std::optional(texts[1].get<std::string>()) : std::nullopt);
}

// Adds records one after another. They must all name the same inputs, or the sequences of different
// records would be paired.
class Records {
 public:
  Records(const std::string& input, Inputs& inputs) : input_(input), inputs_(inputs) {}

  absl::Status Add(const Json& record) {
    if (IsText(record, inputs_)) return AddText(record, inputs_);
    const Json named = record.is_object() ? record : Json::object({{input_, record}});
    if (record.contains("id") && IsId("id", inputs_)) {
      RAGTIME_RETURN_IF_ERROR(SetId(NextPlace(record, inputs_), record["id"], inputs_));
    }
    std::set<std::string> names;
    for (const auto& [name, value] : named.items()) {
      if (record.is_object() && IsId(name, inputs_)) continue;
      RAGTIME_RETURN_IF_ERROR(AddSequence(value, name, !record.is_object(), inputs_));
      names.insert((*inputs_.Find(name))->name());
    }
    if (names.empty()) return Invalid("it has no value for any input");
    if (!names_) names_ = names;
    if (names != names_) return Invalid("it names other inputs than the first record");
    return absl::OkStatus();
  }

 private:
  const std::string& input_;
  Inputs& inputs_;
  std::optional<std::set<std::string>> names_;
};

// `value` is a list of records, or one number for all sequences.
absl::Status AddAll(const Json& value, const std::string& name, Inputs& inputs) {
  if (value.is_number() || value.is_boolean()) {
    RAGTIME_RETURN_IF_ERROR(AddSequence(value, name, /*in_list=*/false, inputs));
    inputs.ShareScalar(**inputs.Find(name));
    return absl::OkStatus();
  }
  if (!value.is_array()) {
    return Invalid("expected an array of sequences, but found {}", value.type_name());
  }
  // An empty list would make the input count as left out, and the server might fill it in.
  if (value.empty()) return Invalid("it has no sequences");
  Records records(name, inputs);
  for (size_t i = 0; i < value.size(); ++i) {
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("sequence {}", i), records.Add(value[i])));
  }
  return absl::OkStatus();
}

// `object` has a list or a number for each input, and perhaps a list of ids.
absl::Status AddColumns(const Json& object, Inputs& inputs) {
  const int first = NextPlace(object, inputs);
  size_t count = 0;
  for (const auto& [name, column] : object.items()) {
    if (IsId(name, inputs)) continue;
    RAGTIME_RETURN_IF_ERROR(inputs.Find(name).status());
    const bool is_list = column.is_array() && !column.empty();
    RAGTIME_RETURN_IF_ERROR(Within(is_list ? "" : Quoted(name), AddAll(column, name, inputs)));
    count = std::max(count, column.size());
  }
  if (!object.contains("id") || !IsId("id", inputs)) return absl::OkStatus();
  const Json& ids = object["id"];
  if (!ids.is_array() || ids.size() != count) {
    return Invalid("\"id\" must be a list with an id for each of the {} sequences", count);
  }
  for (int place = first; const Json& id : ids) RAGTIME_RETURN_IF_ERROR(SetId(place++, id, inputs));
  return absl::OkStatus();
}

}  // namespace

absl::Status AddJson(const std::string& text, const std::string& input, Inputs& inputs) {
  const absl::StatusOr<Json> json = Parse(text);
  if (!json.ok() && Parse(text.substr(0, text.find('\n'))).ok()) {
    return Invalid("{}. If each line is a record, give --input-format=jsonl",
                   MessageOf(json.status()));
  }
  RAGTIME_RETURN_IF_ERROR(json.status());
  if (!json->is_array() && IsText(*json, inputs)) return AddText(*json, inputs);
  return json->is_object() ? AddColumns(*json, inputs) : AddAll(*json, input, inputs);
}

absl::Status AddJsonRecord(const std::string& text, const std::string& input, Inputs& inputs) {
  RAGTIME_ASSIGN_OR_RETURN(const Json record, ParseLine(text));
  return Records(input, inputs).Add(record);
}

absl::Status AddJsonLines(const std::string& text, const std::string& input, Inputs& inputs) {
  Records records(input, inputs);
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\n"))) {
    ++number;
    if (Trimmed(line).empty()) continue;
    const absl::StatusOr<Json> record = ParseLine(line);
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("line {}", number),
                                   record.ok() ? records.Add(*record) : record.status()));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::cli
