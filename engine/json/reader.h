// Reads JSON from files and requests, with errors that say which value is wrong.

#ifndef RAGTIME_ENGINE_JSON_READER_H_
#define RAGTIME_ENGINE_JSON_READER_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace ragtime {

// A view of one value of a JsonDocument. A value that is absent counts as null.
//
// A getter that finds another type than it expects notes an error in the document, and returns an
// empty value. A caller can thus read on, and check the document's status at the end.
class JsonValue {
 public:
  class Iterator;

  bool is_null() const;
  bool is_bool() const;
  bool is_integer() const;
  bool is_number() const;
  bool is_string() const;
  bool is_array() const;
  bool is_object() const;

  bool Bool() const;
  // It also takes a whole number that is written as a float, such as 2.0.
  int64_t Int(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const;
  uint64_t Unsigned() const;
  double Number() const;
  // A long double holds any 64-bit integer exactly. False and true give 0 and 1.
  long double NumberOrBool() const;
  const std::string& String() const;

  // These return `fallback` for null.
  bool BoolOr(bool fallback) const { return is_null() ? fallback : Bool(); }
  double NumberOr(double fallback) const { return is_null() ? fallback : Number(); }
  std::string StringOr(const std::string& fallback) const {
    return is_null() ? fallback : String();
  }
  std::optional<int64_t> OptionalInt(int64_t least, int64_t most = INT64_MAX) const;

  // Null counts as an empty object, and as an empty array. The key must outlive the result.
  JsonValue operator[](std::string_view key) const;
  void ForEachMember(absl::FunctionRef<void(const std::string& key, JsonValue)> visit) const;
  size_t size() const;
  JsonValue At(size_t index) const;
  Iterator begin() const;
  Iterator end() const;

  // Notes an error, which reads as this value's path followed by `problem`.
  void Fail(std::string_view problem,
            absl::StatusCode code = absl::StatusCode::kInvalidArgument) const;
  // Notes that the value "must be" `expected`, and says what it is instead.
  void Expected(std::string_view expected) const;
  // Whether the document has no error so far.
  bool ok() const;

 private:
  friend class JsonDocument;
  struct Shared;

  JsonValue(Shared& shared, const nlohmann::json* value, const nlohmann::json* parent = nullptr,
            std::string_view key = {})
      : shared_(&shared), value_(value), parent_(parent), key_(key) {}

  const nlohmann::json& value() const;

  Shared* shared_;
  const nlohmann::json* value_;  // It is null if the value is absent.
  // These two name an absent value.
  const nlohmann::json* parent_;
  std::string_view key_;
};

class JsonValue::Iterator {
 public:
  Iterator(JsonValue array, size_t index) : array_(array), index_(index) {}

  JsonValue operator*() const { return array_.At(index_); }
  void operator++() { ++index_; }
  bool operator!=(const Iterator& other) const { return index_ != other.index_; }

 private:
  JsonValue array_;
  size_t index_;
};

class JsonDocument {
 public:
  // Estimates, without allocating, the memory that Parse takes. It fails for nesting deeper than
  // any format that Ragtime reads.
  static absl::StatusOr<int64_t> ParsedSize(std::string_view text);
  static absl::StatusOr<JsonDocument> Parse(std::string_view text);
  // Reads a small configuration file, as Python or a person wrote it: with comments, and with NaN
  // or Infinity, which become null. If there is no such file, the root is null.
  static absl::StatusOr<JsonDocument> ReadConfig(const std::filesystem::path& path);

  JsonValue root() const;
  // The first error that a value has noted.
  const absl::Status& status() const;

 private:
  static absl::StatusOr<JsonDocument> Parse(std::string_view text, bool has_comments);

  std::shared_ptr<JsonValue::Shared> shared_;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_JSON_READER_H_
