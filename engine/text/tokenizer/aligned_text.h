#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_ALIGNED_TEXT_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_ALIGNED_TEXT_H_

#include <string>
#include <string_view>
#include <vector>

#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text {

// A text as the tokenizer's stages have changed it. Each byte knows which characters of the
// caller's text it stands for, which gives the tokens their offsets.
class AlignedText {
 public:
  AlignedText() = default;
  // Starts from a part of the caller's text.
  AlignedText(std::string_view original, Span part);

  std::string_view text() const { return text_; }
  int32_t size() const { return static_cast<int32_t>(text_.size()); }

  // Returns what these bytes stand for. There must be at least one.
  Span Origin(Span bytes) const {
    return {origins_[bytes.begin].begin, origins_[bytes.end - 1].end};
  }
  Span OriginAt(int32_t place) const { return origins_[place]; }

  void Append(std::string_view characters, Span origin);
  void Append(char32_t code, Span origin);
  void AppendPart(const AlignedText& other, Span part);

  // Returns the text that results if `rewrite(code, origin, result)` appends to it for each
  // character.
  template <typename Rewrite>
  AlignedText Rewritten(Rewrite rewrite) const {
    AlignedText result;
    result.text_.reserve(text_.size());
    result.origins_.reserve(text_.size());
    ForEachCharacter(text_, Whole(text_), [&](Character each) {
      rewrite(each.code, OriginAt(each.bytes.begin), result);
    });
    return result;
  }

 private:
  std::string text_;
  std::vector<Span> origins_;  // For each byte.
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_ALIGNED_TEXT_H_
