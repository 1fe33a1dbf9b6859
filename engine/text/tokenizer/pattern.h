#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_PATTERN_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_PATTERN_H_

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/json/reader.h"
#include "engine/text/tokenizer/unicode.h"

struct re_pattern_buffer;

namespace ragtime::text {

// A regular expression in Oniguruma's dialect, which is the one that tokenizer.json uses. It is
// immutable and thread-safe.
class Pattern {
 public:
  // `spec` is {"String": text} or {"Regex": expression}. Errors are noted in its document, and the
  // pattern must then not be used.
  explicit Pattern(JsonValue spec);
  // The expression must be valid.
  explicit Pattern(std::string_view expression);

  // Returns the matches within a part of the text, in order. The pattern sees only that part.
  absl::StatusOr<std::vector<Span>> FindAll(std::string_view text, Span within) const;

 private:
  absl::Status Compile(std::string_view expression, bool is_literal);

  std::shared_ptr<re_pattern_buffer> regex_;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_PATTERN_H_
