#include "engine/json/reader.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "base/files.h"

namespace ragtime {

using nlohmann::json;

struct JsonValue::Shared {
  json root;
  absl::Status status;
};

namespace {

// Returns a path such as ".inputs[2].name", or nothing if `wanted` is not within `value`.
std::optional<std::string> PathTo(const json* wanted, const json& value) {
  if (&value == wanted) return "";
  if (!value.is_structured()) return std::nullopt;
  size_t index = 0;
  for (auto child = value.begin(); child != value.end(); ++child, ++index) {
    const std::optional<std::string> rest = PathTo(wanted, *child);
    if (!rest) continue;
    return (value.is_array() ? fmt::format("[{}]", index) : "." + child.key()) + *rest;
  }
  return std::nullopt;
}

std::string Describe(const json& value) {
  if (value.is_string()) return Quoted(value.get_ref<const std::string&>(), 40);
  if (value.is_structured()) return value.is_array() ? "an array" : "an object";
  return value.dump();
}

// The library's message starts with its own code, and may quote any amount of the text.
std::string CauseOf(const json::exception& error) {
  std::string_view cause = error.what();
  cause.remove_prefix(cause.find("] ") + 2);
  return std::string(cause.substr(0, cause.find("; last read")).substr(0, 200));
}

}  // namespace

const json& JsonValue::value() const {
  static const json kNull;
  return value_ != nullptr ? *value_ : kNull;
}

bool JsonValue::is_null() const { return value().is_null(); }
bool JsonValue::is_bool() const { return value().is_boolean(); }
bool JsonValue::is_integer() const { return value().is_number_integer(); }
bool JsonValue::is_number() const { return value().is_number(); }
bool JsonValue::is_string() const { return value().is_string(); }
bool JsonValue::is_array() const { return value().is_array(); }
bool JsonValue::is_object() const { return value().is_object(); }

bool JsonValue::Bool() const {
  if (is_bool()) return value().get<bool>();
  Expected("true or false");
  return false;
}

long double JsonValue::NumberOrBool() const {
  if (value().is_number_unsigned()) return value().get<uint64_t>();
  if (is_integer()) return value().get<int64_t>();
  if (is_bool()) return value().get<bool>() ? 1 : 0;
  return Number();
}

int64_t JsonValue::Int(int64_t least, int64_t most) const {
  const long double number = is_number() ? NumberOrBool() : NAN;
  if (number >= least && number <= most && number == std::trunc(number)) {
    return static_cast<int64_t>(number);
  }
  if (most != INT64_MAX) {
    Expected(fmt::format("an integer from {} to {}", least, most));
  } else {
    Expected(least == INT64_MIN ? "an integer" : fmt::format("an integer of at least {}", least));
  }
  return std::clamp<int64_t>(0, least, std::max(least, most));
}

uint64_t JsonValue::Unsigned() const {
  return value().is_number_unsigned() ? value().get<uint64_t>() : Int(0);
}

std::optional<int64_t> JsonValue::OptionalInt(int64_t least, int64_t most) const {
  return is_null() ? std::nullopt : std::optional(Int(least, most));
}

double JsonValue::Number() const {
  if (is_number()) return value().get<double>();
  Expected("a number");
  return 0;
}

const std::string& JsonValue::String() const {
  static const std::string kEmpty;
  if (is_string()) return value().get_ref<const std::string&>();
  Expected("a string");
  return kEmpty;
}

JsonValue JsonValue::operator[](std::string_view key) const {
  if (!is_object() && !is_null()) Expected("an object");
  if (value_ == nullptr) return *this;
  const auto found = value_->find(key);
  return {*shared_, found != value_->end() ? &*found : nullptr, value_, key};
}

void JsonValue::ForEachMember(absl::FunctionRef<void(const std::string&, JsonValue)> visit) const {
  if (is_null()) return;
  if (!is_object()) return Expected("an object");
  for (const auto& [key, member] : value().get_ref<const json::object_t&>()) {
    visit(key, {*shared_, &member});
  }
}

size_t JsonValue::size() const {
  if (is_array() || is_null()) return value().size();
  Expected("an array");
  return 0;
}

JsonValue JsonValue::At(size_t index) const {
  if (index < size()) return {*shared_, &value()[index]};
  Fail(fmt::format("must have at least {} elements", index + 1));
  return {*shared_, nullptr};
}

JsonValue::Iterator JsonValue::begin() const { return {*this, 0}; }
JsonValue::Iterator JsonValue::end() const { return {*this, size()}; }

bool JsonValue::ok() const { return shared_->status.ok(); }

void JsonValue::Fail(std::string_view problem, absl::StatusCode code) const {
  if (!ok()) return;
  std::string path = PathTo(value_ != nullptr ? value_ : parent_, shared_->root).value_or("");
  if (value_ == nullptr) path += fmt::format(".{}", key_);
  if (path.starts_with('.')) path.erase(0, 1);
  shared_->status = Error(code, "{} {}", path.empty() ? "the JSON" : Quoted(path), problem);
}

void JsonValue::Expected(std::string_view expected) const {
  if (!ok()) return;
  Fail(value_ == nullptr ? fmt::format("is missing, and must be {}", expected)
                         : fmt::format("must be {}, but is {}", expected, Describe(value())));
}

absl::StatusOr<int64_t> JsonDocument::ParsedSize(std::string_view text) {
  constexpr int kMaxDepth = 64;
  // An array's old and new elements exist together while it grows. The parser keeps two growing
  // copies of the string or number that it is reading.
  constexpr int64_t kPerElement = 3 * sizeof(json), kPerContainer = 96, kPerByte = 5;
  int64_t bytes = kPerByte * std::ssize(text);
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      is_in_string = !is_in_string;
      bytes += kPerContainer / 2;
    } else if (is_in_string) {
      if (c == '\\') ++i;
    } else if (c == ',') {
      bytes += kPerElement;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == '[' || c == '{') {
      bytes += kPerContainer;
      if (++depth > kMaxDepth) return Invalid("the JSON is nested deeper than {}", kMaxDepth);
    }
  }
  return bytes;
}

absl::StatusOr<JsonDocument> JsonDocument::Parse(std::string_view text) {
  return Parse(text, /*has_comments=*/false);
}

absl::StatusOr<JsonDocument> JsonDocument::Parse(std::string_view text, bool has_comments) {
  RAGTIME_RETURN_IF_ERROR(ParsedSize(text).status());
  // The parser would take it for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    return Invalid("this is not valid JSON: it has a zero byte, as UTF-16 does");
  }
  JsonDocument document;
  document.shared_ = std::make_shared<JsonValue::Shared>();
  try {
    document.shared_->root = json::parse(text, nullptr, /*allow_exceptions=*/true, has_comments);
  } catch (const json::exception& error) {
    return Invalid("this is not valid JSON: {}", CauseOf(error));
  }
  return document;
}

absl::StatusOr<JsonDocument> JsonDocument::ReadConfig(const std::filesystem::path& path) {
  if (std::error_code error; !exists(path, error) && !error) return Parse("null");
  RAGTIME_ASSIGN_OR_RETURN(std::string text, ReadFile(path));
  absl::StatusOr<JsonDocument> document = Parse(text, /*has_comments=*/true);
  if (document.ok()) return document;
  absl::StrReplaceAll({{": -Infinity", ": null"}, {": Infinity", ": null"}, {": NaN", ": null"}},
                      &text);
  return Parse(text, /*has_comments=*/true);
}

JsonValue JsonDocument::root() const { return {*shared_, &shared_->root}; }
const absl::Status& JsonDocument::status() const { return shared_->status; }

}  // namespace ragtime
