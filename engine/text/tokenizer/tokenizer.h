// Turns texts into tokens as Hugging Face's tokenizers do, by the rules of a tokenizer.json.
//
// A text goes through these stages, each of which has a header in this folder:
//   added_tokens.h    finds tokens such as [MASK].
//   normalizers.h     rewrites the characters between them, for example to lower case.
//   pre_tokenizers.h  cuts those into words.
//   subword_model.h   cuts each word into tokens, by WordPiece, BPE or Unigram.
//   post_processor.h  puts tokens such as [CLS] around the text.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_TOKENIZER_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_TOKENIZER_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "engine/text/tokenizer/token.h"

namespace ragtime::text {

// A tokenizer is immutable and thread-safe. It ignores the file's padding and truncation.
class Tokenizer {
 public:
  static constexpr int64_t kMaxTextBytes = 1 << 20;
  // Encode takes at most about this much memory for each byte of its text.
  static constexpr int64_t kScratchPerByte = 256;

  // `lowercase` is sentence-transformers' do_lower_case. A stage that Ragtime lacks is refused by
  // its name.
  static absl::StatusOr<std::unique_ptr<const Tokenizer>> Parse(std::string_view json,
                                                                bool lowercase = false);
  ~Tokenizer();

  // Returns about how much memory the tokenizer holds.
  int64_t EstimateBytes() const;

  // Returns the tokens of one text, without any that Join inserts. `is_plain` is empty, or has a
  // flag for each byte. A special token that has a flagged byte stays text.
  absl::StatusOr<Tokens> Encode(std::string_view text,
                                const std::vector<bool>& is_plain = {}) const;
  // Returns what the model reads for a text, or for a pair if `second` is not null.
  Tokens Join(const Tokens& first, const Tokens* second, bool inserts_tokens = true) const;
  int64_t CountInserted(bool is_pair) const;

  // Returns a token as the vocabulary writes it, or null if no token has this id.
  const std::string* TokenOf(int64_t id) const;
  bool IsSpecial(int32_t id) const;
  // Each id must be a token's.
  absl::StatusOr<std::string> Decode(absl::Span<const int32_t> ids, bool skips_special) const;
  // Returns what a token adds to a text that has begun. That may be only a part of a character, and
  // is empty for an id that no token has.
  std::string BytesOf(int32_t id) const;

 private:
  struct Stages;

  explicit Tokenizer(std::unique_ptr<const Stages> stages);

  const std::unique_ptr<const Stages> stages_;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_TOKENIZER_H_
