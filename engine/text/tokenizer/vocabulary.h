#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_VOCABULARY_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_VOCABULARY_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"

namespace ragtime::text {

using TokenId = int32_t;
inline constexpr int64_t kMaxTokenId = INT32_MAX;

// A set of tokens with their ids. It is immutable and thread-safe.
class Vocabulary {
 public:
  struct Entry {
    std::string token;
    TokenId id;
  };

  Vocabulary() = default;
  // If a token comes twice, its last id counts.
  explicit Vocabulary(std::vector<Entry> entries);

  int64_t size() const { return std::ssize(entries_); }
  std::optional<TokenId> Find(std::string_view token) const;
  // Returns null if no token has this id.
  const std::string* TokenOf(TokenId id) const;

  // Visits each token that is `stem` followed by one or more of the first bytes of `text`, from
  // the shortest to the longest. `size` is the number of those bytes.
  void ForEachPrefix(std::string_view stem, std::string_view text,
                     absl::FunctionRef<void(TokenId id, int32_t size)> visit) const;

 private:
  // These are sorted by token, so the tokens that share a prefix form a range, like a trie's node.
  std::vector<Entry> entries_;
  absl::flat_hash_map<TokenId, int32_t> place_of_id_;
};

// Returns the ids of the tokens "<0x00>" to "<0xFF>" that spell these bytes, or none if the
// vocabulary lacks one.
std::vector<TokenId> SpellInBytes(const Vocabulary& vocabulary, std::string_view bytes);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_VOCABULARY_H_
