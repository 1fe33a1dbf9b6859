// The operators, functions, methods, filters and tests that a chat template can use.

#ifndef RAGTIME_ENGINE_TEXT_CHAT_BUILTINS_H_
#define RAGTIME_ENGINE_TEXT_CHAT_BUILTINS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "engine/text/chat/parser.h"

namespace ragtime::text::jinja {

// No value weighs more, which bounds the memory of a text too.
inline constexpr int64_t kMostWeight = 4 << 20;

// The arguments of one call. Its getters note an error if they find another type than they expect,
// and return an empty value. An argument that nothing reads is an error too.
class Call {
 public:
  struct Argument {
    std::string keyword;
    Value value;
    bool is_read = false;
  };

  explicit Call(std::vector<Argument> arguments) : arguments_(std::move(arguments)) {}

  // Returns the argument that has this place or this keyword, or else an undefined value.
  Value Get(size_t place, std::string_view keyword = "");
  Text TextAt(size_t place, std::string_view keyword = "");
  int64_t IntegerOr(int64_t fallback, size_t place, std::string_view keyword = "");
  Value::List ElementsAt(size_t place);
  // Takes all the arguments from this place on.
  std::vector<Argument> Rest(size_t place);

  Value Fail(const absl::Status& failure);
  absl::Status Finish() const;

 private:
  std::vector<Argument> arguments_;
  absl::Status status_;
};

using Builtin = Value (*)(Call&);

// `kind` is kBinary, kCall, kMethod, kFilter or kTest. It returns null if there is no such thing.
Builtin FindBuiltin(Node::Kind kind, std::string_view name);

// These are owner[key] and owner[start:stop:step].
Value Index(Call& call);
Value Slice(Call& call);

}  // namespace ragtime::text::jinja

#endif  // RAGTIME_ENGINE_TEXT_CHAT_BUILTINS_H_
