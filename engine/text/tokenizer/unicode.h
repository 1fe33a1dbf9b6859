// UTF-8, and the classes of characters that Hugging Face's tokenizers test for.
//
// That library's tables come from several versions of Unicode, and a model was trained with them.
// Each function here therefore answers as the version that the library uses for that test.

#ifndef RAGTIME_ENGINE_TEXT_TOKENIZER_UNICODE_H_
#define RAGTIME_ENGINE_TEXT_TOKENIZER_UNICODE_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace ragtime::text {

// A range of bytes in a text.
struct Span {
  friend bool operator==(Span, Span) = default;

  int32_t size() const { return end - begin; }
  std::string_view In(std::string_view text) const { return text.substr(begin, size()); }

  int32_t begin = 0;
  int32_t end = 0;
};

inline Span Whole(std::string_view text) { return {0, static_cast<int32_t>(text.size())}; }

struct Character {
  char32_t code;
  Span bytes;
};

// These take valid UTF-8, and a place in it that lies between two characters.
Character CharacterAt(std::string_view text, int32_t place);
Character CharacterBefore(std::string_view text, int32_t place);
int32_t CountCharacters(std::string_view text);

template <typename Visit>
void ForEachCharacter(std::string_view text, Span within, Visit visit) {
  for (int32_t place = within.begin; place < within.end;) {
    const Character character = CharacterAt(text, place);
    place = character.bytes.end;
    visit(character);
  }
}

// Puts U+FFFD in the place of each sequence that is not UTF-8.
std::string RepairUtf8(std::string_view bytes);
std::string Utf8Of(char32_t code);

// Whether the character was in Unicode by this major version.
bool IsKnownIn(int version, char32_t code);

bool IsWhitespace(char32_t code);
bool IsNumeric(char32_t code);
// This is \w in a regular expression.
bool IsWordCharacter(char32_t code);
bool IsMark(char32_t code);

// These four are BERT's tests.
bool IsControl(char32_t code);
bool IsPunctuation(char32_t code);
bool IsAccent(char32_t code);
bool IsChinese(char32_t code);

// Returns the part of `within` that lies after the whitespace at its start, or before that at its
// end.
Span SkipLeadingWhitespace(std::string_view text, Span within);
Span SkipTrailingWhitespace(std::string_view text, Span within);

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_TOKENIZER_UNICODE_H_
