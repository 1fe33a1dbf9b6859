// Python's methods of strings, which are Jinja's filters of the same names too.

#ifndef RAGTIME_ENGINE_TEXT_CHAT_STRINGS_H_
#define RAGTIME_ENGINE_TEXT_CHAT_STRINGS_H_

#include "engine/text/chat/builtins.h"

namespace ragtime::text::jinja {

enum class Ends { kLeft, kRight, kBoth };
enum class Case { kLower, kUpper, kCapitalized, kTitle };

Value Strip(Call& call, Ends ends);
Value ChangeCase(Call& call, Case wanted);
Value HasAffix(Call& call, Ends end);
Value SplitText(Call& call);
Value ReplaceText(Call& call);
Value Indent(Call& call);
Value JoinTexts(Call& call, const Value::List& items, const Text& separator);

}  // namespace ragtime::text::jinja

#endif  // RAGTIME_ENGINE_TEXT_CHAT_STRINGS_H_
