// The values that a chat template computes with. They behave as Python's do.

#ifndef RAGTIME_ENGINE_TEXT_CHAT_VALUE_H_
#define RAGTIME_ENGINE_TEXT_CHAT_VALUE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace ragtime::text::jinja {

struct Node;

// UTF-8 that remembers which of its bytes a user wrote. Those can never become a special token,
// however the template cuts and joins them.
class Text {
 public:
  Text() = default;
  explicit Text(std::string bytes, bool is_users = false)
      : bytes_(std::move(bytes)), is_users_(bytes_.size(), is_users) {}

  const std::string& bytes() const { return bytes_; }
  const std::vector<bool>& is_users() const { return is_users_; }
  size_t size() const { return bytes_.size(); }

  Text Part(size_t begin, size_t end) const;
  Text& operator+=(const Text& other);
  Text& operator+=(const std::string& own) { return *this += Text(own); }
  // Returns other bytes that were made from these. They are all a user's if any of these is.
  Text Rewritten(std::string bytes) const;

 private:
  std::string bytes_;
  std::vector<bool> is_users_;
};

// A value is immutable, unless it is a namespace, and copies share their contents.
class Value {
 public:
  enum Kind { kUndefined, kNone, kBool, kInteger, kFloat, kText, kList, kDict, kNamespace, kMacro };
  using List = std::vector<Value>;

  Value() = default;
  explicit Value(bool flag) : kind_(kBool), integer_(flag ? 1 : 0) {}
  explicit Value(int64_t integer) : kind_(kInteger), integer_(integer) {}
  explicit Value(double number) : kind_(kFloat), number_(number) {}
  explicit Value(Text text);
  explicit Value(const char* text) : Value(Text(text)) {}
  explicit Value(List items) : Value(kList, std::move(items)) {}
  explicit Value(const Node* macro) : kind_(kMacro), macro_(macro) {}
  // A dict or a namespace has a key and then its value, for one member after another.
  Value(Kind kind, List items);
  static Value None();

  Kind kind() const { return kind_; }
  std::string_view TypeName() const;
  bool is_integer() const { return kind_ == kBool || kind_ == kInteger; }
  bool is_number() const { return is_integer() || kind_ == kFloat; }
  bool has_members() const { return kind_ == kDict || kind_ == kNamespace; }

  int64_t integer() const { return integer_; }
  double number() const { return kind_ == kFloat ? number_ : static_cast<double>(integer_); }
  const Text& text() const { return *text_; }
  const List& items() const { return *items_; }
  const Node* macro() const { return macro_; }

  // These bound the time and the stack that a walk through the value takes.
  int64_t weight() const { return weight_; }
  int depth() const { return depth_; }

  bool IsTrue() const;
  friend bool operator==(const Value& a, const Value& b);

  // Returns an undefined value if there is no such member.
  Value Member(const Value& key) const;
  void SetInNamespace(const Value& key, Value value) const;
  // Returns what a loop goes over, or nothing if the value cannot be looped over.
  std::optional<List> Elements() const;

  // These are Python's str() and json.dumps().
  Text ToText() const;
  Text ToJson(std::optional<int64_t> indent, int level = 0) const;

 private:
  Text Repr() const;

  Kind kind_ = kUndefined;
  int depth_ = 0;
  int64_t weight_ = 8;
  int64_t integer_ = 0;
  double number_ = 0;
  std::shared_ptr<const Text> text_;
  std::shared_ptr<List> items_;
  const Node* macro_ = nullptr;
};

// No value is nested deeper. A namespace counts as this deep, so nothing can hold one.
inline constexpr int kMostValueDepth = 32;

}  // namespace ragtime::text::jinja

#endif  // RAGTIME_ENGINE_TEXT_CHAT_VALUE_H_
