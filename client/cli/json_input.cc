#include "client/cli/json_input.h"

#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_split.h"
#include "base/files.h"

namespace ragtime::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kMaxDepth = 40;

absl::StatusOr<Json> Parse(absl::string_view text) {
  absl::Status status;
  std::vector<std::set<std::string>> keys;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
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
    // "[json.exception.parse_error.101] parse error..."
    const std::string_view what = error.what();
    return Invalid("it is not JSON in UTF-8: {}", Quoted(what.substr(what.find("] ") + 2), 300));
  }
}

absl::Status Flatten(const Json& value, absl::Span<const int64_t> shape,
                     std::vector<const Json*>& numbers) {
  if (shape.empty() && (value.is_number() || value.is_boolean())) {
    numbers.push_back(&value);
    return absl::OkStatus();
  }
  if (!value.is_array() && !value.is_number() && !value.is_boolean()) {
    return Invalid("it holds {}, where numbers are needed", value.is_string() ? "text"
                                                            : value.is_null() ? "null"
                                                                              : "an object");
  }
  if (shape.empty() || !value.is_array() || std::ssize(value) != shape[0]) {
    return Invalid("the arrays within one sequence must all have the same shape");
  }
  for (const Json& part : value) RAGTIME_RETURN_IF_ERROR(Flatten(part, shape.subspan(1), numbers));
  return absl::OkStatus();
}

absl::Status AddSequence(const Json& value, const std::string& input, client::Request& request) {
  std::vector<int64_t> shape;
  for (const Json* level = &value; level->is_array(); level = &level->front()) {
    shape.push_back(std::ssize(*level));
    if (level->empty()) break;
  }
  std::vector<const Json*> numbers;
  RAGTIME_RETURN_IF_ERROR(
      Within(input.empty() ? "" : "input " + Quoted(input), Flatten(value, shape, numbers)));
  const bool integers = std::ranges::none_of(numbers, [](const Json* n) {
    return n->is_number_float() || (n->is_number_unsigned() && n->get<int64_t>() < 0);
  });
  v1::Sequence& sequence = request.AddTyped(input, shape);
  for (const Json* number : numbers) {
    const Json plain = number->is_boolean() ? Json(int{number->get<bool>()}) : *number;
    integers ? sequence.add_integers(plain.get<int64_t>())
             : sequence.add_floats(plain.get<double>());
  }
  return absl::OkStatus();
}

// Adds records one after another. They must all name the same inputs, or sequences would mispair.
class Records {
 public:
  Records(const std::string& input, client::Request& request) : input_(input), request_(request) {}

  absl::Status Add(const Json& record) {
    const Json named = record.is_object() ? record : Json::object({{input_, record}});
    std::set<std::string> names;
    for (const auto& [name, value] : named.items()) {
      RAGTIME_RETURN_IF_ERROR(AddSequence(value, name, request_));
      names.insert(name);
    }
    if (!names_) names_ = names;
    return names == names_ ? absl::OkStatus()
                           : Invalid("it names other inputs than the first record");
  }

 private:
  const std::string& input_;
  client::Request& request_;
  std::optional<std::set<std::string>> names_;
};

absl::Status AddAll(const Json& list, const std::string& input, client::Request& request) {
  if (!list.is_array()) {
    return Invalid("expected an array of sequences, but found {}", list.type_name());
  }
  Records records(input, request);
  for (size_t i = 0; i < list.size(); ++i) {
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("sequence {}", i), records.Add(list[i])));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status AddJson(const std::string& text, const std::string& input, client::Request& request) {
  RAGTIME_ASSIGN_OR_RETURN(const Json json, Parse(text));
  if (!json.is_object()) return AddAll(json, input, request);
  for (const auto& [name, list] : json.items()) {
    RAGTIME_RETURN_IF_ERROR(
        Within(list.is_array() ? "" : Quoted(name), AddAll(list, name, request)));
  }
  return absl::OkStatus();
}

absl::Status AddJsonRecord(const std::string& text, const std::string& input,
                           client::Request& request) {
  RAGTIME_ASSIGN_OR_RETURN(const Json record, Parse(text));
  return Records(input, request).Add(record);
}

absl::Status AddJsonLines(const std::string& text, const std::string& input,
                          client::Request& request) {
  Records records(input, request);
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\n"))) {
    ++number;
    if (Trimmed(line).empty()) continue;
    const absl::StatusOr<Json> record = Parse(line);
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("line {}", number),
                                   record.ok() ? records.Add(*record) : record.status()));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::cli
