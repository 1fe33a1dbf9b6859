// The algorithm of Unicode's Standard Annex 15, on ICU's tables. ICU's own normaliser keeps no
// offsets, and takes quadratic time to sort a long run of accents.

#include <unicode/normalizer2.h>

#include <algorithm>

#include "engine/text/tokenizer/normalizers.h"

namespace ragtime::text {
namespace {

// Hugging Face's normal forms leave the characters alone that came after this version.
constexpr int kUnicodeVersion = 9;

struct Part {
  UChar32 code;
  uint8_t combining_class;  // It is 0 for a starter.
  Span origin;
};

const icu::Normalizer2& TablesFor(bool is_compatible) {
  UErrorCode ignored = U_ZERO_ERROR;  // The tables are linked in.
  return is_compatible ? *icu::Normalizer2::getNFKCInstance(ignored)
                       : *icu::Normalizer2::getNFCInstance(ignored);
}

std::vector<Part> Decompose(const icu::Normalizer2& tables, const AlignedText& text) {
  std::vector<Part> parts;
  icu::UnicodeString decomposition;
  ForEachCharacter(text.text(), Whole(text.text()), [&](Character each) {
    const auto code = static_cast<UChar32>(each.code);
    const Span origin = text.OriginAt(each.bytes.begin);
    if (!IsKnownIn(kUnicodeVersion, each.code)) return parts.push_back({code, 0, origin});
    if (!tables.getDecomposition(code, decomposition)) decomposition.setTo(code);
    for (int32_t i = 0; i < decomposition.length(); i = decomposition.moveIndex32(i, 1)) {
      const UChar32 part = decomposition.char32At(i);
      parts.push_back({part, tables.getCombiningClass(part), origin});
    }
  });
  return parts;
}

// The origins keep their places, so that offsets never run backwards.
void SortAccents(std::vector<Part>& parts) {
  const auto is_starter = [](const Part& part) { return part.combining_class == 0; };
  for (auto run = parts.begin(); run != parts.end();) {
    run = std::find_if_not(run, parts.end(), is_starter);
    const auto end = std::find_if(run, parts.end(), is_starter);
    std::vector<Part> sorted(run, end);
    std::ranges::stable_sort(sorted, {}, &Part::combining_class);
    for (const Part& part : sorted) {
      *run = {part.code, part.combining_class, run->origin};
      ++run;
    }
  }
}

void Compose(const icu::Normalizer2& tables, std::vector<Part>& parts) {
  size_t kept = 0;
  Part* starter = nullptr;
  for (const Part part : parts) {
    if (starter != nullptr) {
      const Part& last = parts[kept - 1];
      const bool is_blocked = &last != starter && last.combining_class >= part.combining_class;
      const UChar32 both = is_blocked ? U_SENTINEL : tables.composePair(starter->code, part.code);
      if (both >= 0 && IsKnownIn(kUnicodeVersion, both)) {
        starter->code = both;
        continue;
      }
    }
    parts[kept] = part;
    if (part.combining_class == 0) starter = &parts[kept];
    ++kept;
  }
  parts.resize(kept);
}

}  // namespace

AlignedText ToNormalForm(NormalForm form, const AlignedText& text) {
  if (CountCharacters(text.text()) == text.size()) return text;  // It is ASCII.
  const icu::Normalizer2& tables = TablesFor(form.is_compatible);
  std::vector<Part> parts = Decompose(tables, text);
  SortAccents(parts);
  if (form.is_composed) Compose(tables, parts);
  AlignedText result;
  for (const Part& part : parts) result.Append(static_cast<char32_t>(part.code), part.origin);
  return result;
}

}  // namespace ragtime::text
