#include "engine/text/chat/value.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/json/writer.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text::jinja {
namespace {

std::string FloatText(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

std::string PythonQuoted(const std::string& text) {
  const bool needs_double =
      text.find('\'') != std::string::npos && text.find('"') == std::string::npos;
  const char quote = needs_double ? '"' : '\'';
  std::string quoted(1, quote);
  for (const char byte : text) {
    if (const size_t place = std::string_view("\n\r\t\\").find(byte); place != std::string::npos) {
      quoted += {'\\', "nrt\\"[place]};
    } else if (static_cast<uint8_t>(byte) < ' ' || byte == '\x7F') {
      quoted += fmt::format("\\x{:02x}", static_cast<int>(byte));
    } else {
      if (byte == quote) quoted += '\\';
      quoted += byte;
    }
  }
  return quoted + quote;
}

}  // namespace

Text Text::Part(size_t begin, size_t end) const {
  Text part;
  part.bytes_ = bytes_.substr(begin, end - begin);
  const auto first = is_users_.begin() + static_cast<ptrdiff_t>(begin);
  part.is_users_.assign(first, first + std::ssize(part.bytes_));
  return part;
}

Text& Text::operator+=(const Text& other) {
  bytes_ += other.bytes_;
  is_users_.insert(is_users_.end(), other.is_users_.begin(), other.is_users_.end());
  return *this;
}

Text Text::Rewritten(std::string bytes) const {
  return Text(std::move(bytes),
              std::find(is_users_.begin(), is_users_.end(), true) != is_users_.end());
}

Value::Value(Text text) : kind_(kText), text_(std::make_shared<const Text>(std::move(text))) {
  weight_ += static_cast<int64_t>(text_->size());
}

Value::Value(Kind kind, List items)
    : kind_(kind), depth_(1), items_(std::make_shared<List>(std::move(items))) {
  for (const Value& item : *items_) {
    weight_ += item.weight_;
    depth_ = std::max(depth_, item.depth_ + 1);
  }
  if (kind == kNamespace) depth_ = std::max(depth_, kMostValueDepth);
}

Value Value::None() {
  Value none;
  none.kind_ = kNone;
  return none;
}

std::string_view Value::TypeName() const {
  constexpr std::string_view kNames[] = {"an undefined value",
                                         "none",
                                         "a boolean",
                                         "an integer",
                                         "a float",
                                         "a text",
                                         "a list",
                                         "a dict",
                                         "a namespace",
                                         "a macro"};
  return kNames[kind_];
}

bool Value::IsTrue() const {
  if (kind_ == kText) return text_->size() > 0;
  if (kind_ == kList || kind_ == kDict) return !items_->empty();
  return is_number() ? number() != 0 : kind_ > kNone;
}

bool operator==(const Value& a, const Value& b) {
  if (a.is_integer() && b.is_integer()) return a.integer_ == b.integer_;
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.kind_ != b.kind_) return false;
  if (a.kind_ == Value::kText) return a.text_->bytes() == b.text_->bytes();
  if (a.items_ == b.items_) return a.macro_ == b.macro_;
  if (a.kind_ != Value::kDict) return a.kind_ == Value::kList && a.items() == b.items();
  bool is_equal = a.items().size() == b.items().size();
  for (size_t i = 0; is_equal && i < a.items().size(); i += 2)
    is_equal = b.Member(a.items()[i]) == a.items()[i + 1];
  return is_equal;
}

Value Value::Member(const Value& key) const {
  for (size_t i = has_members() ? items_->size() : 0; i > 0; i -= 2) {
    if (items()[i - 2] == key) return items()[i - 1];
  }
  return {};
}

void Value::SetInNamespace(const Value& key, Value value) const {
  size_t place = 0;
  while (place < items_->size() && !(items()[place] == key)) place += 2;
  if (place == items_->size()) items_->resize(place + 2, key);
  (*items_)[place + 1] = std::move(value);
}

std::optional<Value::List> Value::Elements() const {
  if (kind_ == kList) return items();
  List elements;
  if (kind_ == kText) {
    ForEachCharacter(text_->bytes(), Whole(text_->bytes()), [&](Character each) {
      elements.emplace_back(text_->Part(each.bytes.begin, each.bytes.end));
    });
  } else if (kind_ == kDict) {
    for (size_t i = 0; i < items_->size(); i += 2) elements.push_back(items()[i]);
  } else if (kind_ != kUndefined) {
    return std::nullopt;
  }
  return elements;
}

Text Value::ToText() const {
  if (kind_ == kUndefined) return {};
  return kind_ == kText ? text() : Repr();
}

Text Value::Repr() const {
  if (kind_ == kText) return text_->Rewritten(PythonQuoted(text_->bytes()));
  if (kind_ == kBool) return Text(integer_ != 0 ? "True" : "False");
  if (is_number()) return Text(kind_ == kFloat ? FloatText(number_) : std::to_string(integer_));
  if (kind_ != kList && kind_ != kDict) return Text(kind_ == kNone ? "None" : "Undefined");
  Text text(kind_ == kList ? "[" : "{");
  for (size_t i = 0; i < items_->size(); ++i) {
    if (i > 0) text += kind_ == kDict && i % 2 == 1 ? ": " : ", ";
    text += items()[i].Repr();
  }
  return text += kind_ == kList ? "]" : "}";
}

Text Value::ToJson(std::optional<int64_t> indent, int level) const {
  if (kind_ == kText) return text_->Rewritten(JsonString(text_->bytes()));
  if (kind_ == kBool) return Text(integer_ != 0 ? "true" : "false");
  if (kind_ != kList && kind_ != kDict) return is_number() ? Repr() : Text("null");
  const auto new_line = [&](int at) { return indent ? "\n" + std::string(*indent * at, ' ') : ""; };
  Text text(kind_ == kList ? "[" : "{");
  for (size_t i = 0; i < items_->size(); ++i) {
    const bool is_key = kind_ == kDict && i % 2 == 0;
    if (kind_ == kDict && !is_key) {
      text += ": ";
    } else {
      text += (i == 0 ? "" : indent ? "," : ", ") + new_line(level + 1);
    }
    text += (is_key ? Value(items()[i].ToText()) : items()[i]).ToJson(indent, level + 1);
  }
  if (!items_->empty()) text += new_line(level);
  return text += kind_ == kList ? "]" : "}";
}

}  // namespace ragtime::text::jinja
