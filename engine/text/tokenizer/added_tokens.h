#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_ADDED_TOKENS_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_ADDED_TOKENS_H_

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/json/reader.h"
#include "engine/text/tokenizer/unicode.h"
#include "engine/text/tokenizer/vocabulary.h"

namespace ragtime::text {

// The tokens, such as [CLS], that are found in a text before it is cut into words. Some are looked
// for in the caller's text, and the others once that is normalised.
class AddedTokens {
 public:
  enum class In { kOriginal, kNormalized };

  // An added token, or the text between two.
  struct Piece {
    Span bytes;
    std::optional<TokenId> id;
  };

  AddedTokens() = default;
  // Reads the "added_tokens" of a tokenizer.json, and notes any error in its document.
  AddedTokens(JsonValue spec, const Vocabulary& of_model,
              const std::function<std::string(const std::string&)>& normalize);

  // No piece is empty. A special token stays text where `is_plain` holds for its bytes.
  std::vector<Piece> Split(In kind, std::string_view text,
                           absl::FunctionRef<bool(Span)> is_plain) const;

  // Returns null unless the id is an added token's.
  const std::string* TokenOf(TokenId id) const;
  bool IsSpecial(TokenId id) const;

 private:
  struct Rules {
    bool is_single_word;
    bool takes_left_space;
    bool takes_right_space;
    bool is_special;
  };

  Vocabulary in_original_;
  Vocabulary in_normalized_;
  absl::flat_hash_map<TokenId, Rules> rules_;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_ADDED_TOKENS_H_
