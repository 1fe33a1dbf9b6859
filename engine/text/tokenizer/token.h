#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_TOKEN_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_TOKEN_H_

#include <cstdint>
#include <vector>

#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text {

struct Token {
  // Whether it is one of the special tokens that the tokenizer puts around the texts.
  bool is_inserted() const { return word < 0; }

  int32_t id;
  int16_t type = 0;      // This goes into token_type_ids.
  bool in_pair = false;  // Whether it comes from the second text of a pair.
  int32_t word = -1;     // The tokens of one word have the same number.
  Span bytes;            // Within its text. It is empty for an inserted token.
};

using Tokens = std::vector<Token>;

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_TOKEN_H_
