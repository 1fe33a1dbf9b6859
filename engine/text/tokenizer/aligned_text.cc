#include "engine/text/tokenizer/aligned_text.h"

namespace ragtime::text {

AlignedText::AlignedText(std::string_view original, Span part) : text_(part.In(original)) {
  origins_.reserve(text_.size());
  ForEachCharacter(original, part, [&](Character each) {
    for (int32_t i = 0; i < each.bytes.size(); ++i) origins_.push_back(each.bytes);
  });
}

void AlignedText::Append(std::string_view characters, Span origin) {
  text_ += characters;
  origins_.resize(text_.size(), origin);
}

void AlignedText::Append(char32_t code, Span origin) {
  if (code >= 0x80) return Append(Utf8Of(code), origin);
  text_.push_back(static_cast<char>(code));
  origins_.push_back(origin);
}

void AlignedText::AppendPart(const AlignedText& other, Span part) {
  text_ += part.In(other.text_);
  origins_.insert(origins_.end(), other.origins_.begin() + part.begin,
                  other.origins_.begin() + part.end);
}

}  // namespace ragtime::text
