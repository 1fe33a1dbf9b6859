#include "engine/text/tokenizer/unicode.h"

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <algorithm>

#include "absl/strings/ascii.h"

namespace ragtime::text {
namespace {

const uint8_t* BytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

uint32_t CategoryOf(char32_t code) { return U_GET_GC_MASK(static_cast<UChar32>(code)); }

// BERT's tests have the categories of Unicode 8. These few characters have changed theirs since.
uint32_t CategoryInUnicode8(char32_t code) {
  switch (code) {
    case 0x166D:
    case 0x111C9:
      return U_GC_PO_MASK;
    case 0x1734:
    case 0x1171E:
      return U_GC_MN_MASK;
    case 0x1885:
    case 0x1886:
      return U_GC_LO_MASK;
    case 0xA9BD:
      return U_GC_MC_MASK;
    default:
      return IsKnownIn(8, code) ? CategoryOf(code) : U_GC_CN_MASK;
  }
}

}  // namespace

Character CharacterAt(std::string_view text, int32_t place) {
  Character character = {0, {place, place}};
  U8_NEXT_UNSAFE(BytesOf(text), character.bytes.end, character.code);
  return character;
}

Character CharacterBefore(std::string_view text, int32_t place) {
  U8_BACK_1_UNSAFE(BytesOf(text), place);
  return CharacterAt(text, place);
}

int32_t CountCharacters(std::string_view text) {
  return static_cast<int32_t>(std::ranges::count_if(text, [](char c) { return !U8_IS_TRAIL(c); }));
}

std::string RepairUtf8(std::string_view bytes) {
  std::string text;
  for (size_t place = 0; place < bytes.size();) {
    UChar32 code = 0;
    U8_NEXT_OR_FFFD(BytesOf(bytes), place, bytes.size(), code);
    text += Utf8Of(code);
  }
  return text;
}

std::string Utf8Of(char32_t code) {
  char bytes[U8_MAX_LENGTH];
  size_t size = 0;
  U8_APPEND_UNSAFE(bytes, size, code);
  return {bytes, size};
}

bool IsKnownIn(int version, char32_t code) {
  if (code < 0x80) return true;
  UVersionInfo age;
  u_charAge(static_cast<UChar32>(code), age);
  return age[0] != 0 && age[0] <= version;
}

bool IsWhitespace(char32_t code) {
  return code < 0x80 ? absl::ascii_isspace(code) : u_isUWhiteSpace(static_cast<UChar32>(code));
}

bool IsNumeric(char32_t code) { return (CategoryOf(code) & U_GC_N_MASK) != 0; }

bool IsWordCharacter(char32_t code) {
  const auto has = [&](UProperty property) {
    return u_hasBinaryProperty(static_cast<UChar32>(code), property);
  };
  return (CategoryOf(code) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0 ||
         has(UCHAR_ALPHABETIC) || has(UCHAR_JOIN_CONTROL);
}

// This test has the categories of Unicode 9, which three characters have changed since.
bool IsMark(char32_t code) {
  if (code == 0x1CF2 || code == 0x1CF3) return true;
  return code != 0x111C9 && (CategoryOf(code) & U_GC_M_MASK) != 0 && IsKnownIn(9, code);
}

bool IsControl(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  return (CategoryInUnicode8(code) & (U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK)) != 0;
}

bool IsPunctuation(char32_t code) {
  return code < 0x80 ? absl::ascii_ispunct(code) : (CategoryInUnicode8(code) & U_GC_P_MASK) != 0;
}

bool IsAccent(char32_t code) { return CategoryInUnicode8(code) == U_GC_MN_MASK; }

bool IsChinese(char32_t code) {
  // The library starts Extension E at U+2B920, although Unicode's block starts at U+2B820.
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  const auto holds_it = [&](auto block) { return code >= block.first && code <= block.second; };
  return code >= kBlocks[0].first && std::ranges::any_of(kBlocks, holds_it);
}

Span SkipLeadingWhitespace(std::string_view text, Span within) {
  while (within.size() > 0) {
    const Character first = CharacterAt(text, within.begin);
    if (!IsWhitespace(first.code)) break;
    within.begin = first.bytes.end;
  }
  return within;
}

Span SkipTrailingWhitespace(std::string_view text, Span within) {
  while (within.size() > 0) {
    const Character last = CharacterBefore(text, within.end);
    if (!IsWhitespace(last.code)) break;
    within.end = last.bytes.begin;
  }
  return within;
}

}  // namespace ragtime::text
