// Cuts a template into tokens, with Jinja's trim_blocks and lstrip_blocks, as transformers has
// them.

#ifndef RAGTIME_ENGINE_TEXT_CHAT_LEXER_H_
#define RAGTIME_ENGINE_TEXT_CHAT_LEXER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ragtime::text::jinja {

struct Lexeme {
  // A kOutput or a kTag is followed by its contents, and then by a kClose.
  enum Kind { kData, kOutput, kTag, kClose, kName, kString, kNumber, kSymbol, kEnd };

  Kind kind;
  std::string text;  // A string has its escapes resolved.
  int line;
};

// The source must be UTF-8. The last lexeme is a kEnd.
absl::StatusOr<std::vector<Lexeme>> Lex(std::string_view source);

}  // namespace ragtime::text::jinja

#endif  // RAGTIME_ENGINE_TEXT_CHAT_LEXER_H_
