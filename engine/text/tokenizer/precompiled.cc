// SentencePiece's compiled map of characters, applied as Hugging Face's tokenizers apply it.

#include <unicode/brkiter.h>
#include <unicode/utext.h>

#include <cstring>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "base/utf8.h"
#include "engine/text/tokenizer/normalizers.h"

namespace ragtime::text {
namespace {

// The map's bytes are the size of a trie, the trie, and the replacements, each ending in a zero.
// The trie is a double array of darts-clone, whose values are places among the replacements.
class CharacterMap {
 public:
  static std::optional<CharacterMap> Parse(std::string_view bytes) {
    uint32_t trie_bytes = 0;
    if (bytes.size() < sizeof trie_bytes) return std::nullopt;
    std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
    bytes.remove_prefix(sizeof trie_bytes);
    if (trie_bytes < sizeof(Unit) || trie_bytes > bytes.size()) return std::nullopt;
    CharacterMap map;
    map.units_.resize(trie_bytes / sizeof(Unit));
    std::memcpy(map.units_.data(), bytes.data(), map.units_.size() * sizeof(Unit));
    map.replacements_ = bytes.substr(trie_bytes);
    return map;
  }

  // Returns the replacement for the shortest key that `text` starts with.
  std::optional<std::string_view> Find(std::string_view text) const {
    uint32_t place = At(0).offset();
    for (const char c : text) {
      const auto byte = static_cast<uint8_t>(c);
      const Unit unit = At(place ^ byte);
      if (byte == 0 || unit.label() != byte) break;
      place ^= byte ^ unit.offset();
      if (!unit.has_leaf()) continue;
      if (At(place).value() >= replacements_.size()) break;
      const std::string_view replacement = &replacements_[At(place).value()];
      if (!IsUtf8(replacement)) break;
      return replacement;
    }
    return std::nullopt;
  }

 private:
  struct Unit {
    bool has_leaf() const { return (bits & 1 << 8) != 0; }
    uint32_t value() const { return bits & 0x7FFFFFFF; }
    uint32_t label() const { return bits & 0x800000FF; }
    uint32_t offset() const { return (bits & 1 << 9) != 0 ? bits >> 10 << 8 : bits >> 10; }

    uint32_t bits;
  };

  Unit At(uint32_t place) const { return place < units_.size() ? units_[place] : Unit{0}; }

  std::vector<Unit> units_;
  std::string replacements_;
};

// The replacement's characters stand for the old ones in order, and any further ones for the last.
bool TryToReplace(const CharacterMap& map, const AlignedText& text, Span old, AlignedText& result) {
  const std::optional<std::string_view> replacement = map.Find(old.In(text.text()));
  if (!replacement) return false;
  ForEachCharacter(*replacement, Whole(*replacement), [&](Character each) {
    result.Append(each.code, text.OriginAt(old.begin));
    const int32_t next = CharacterAt(text.text(), old.begin).bytes.end;
    if (next < old.end) old.begin = next;
  });
  return true;
}

absl::StatusOr<AlignedText> Apply(const CharacterMap& map, const icu::BreakIterator& prototype,
                                  const AlignedText& text) {
  constexpr int32_t kLongestWholeGrapheme = 5;
  UErrorCode error = U_ZERO_ERROR;
  const icu::LocalUTextPointer bytes(
      utext_openUTF8(nullptr, text.text().data(), text.size(), &error));
  const std::unique_ptr<icu::BreakIterator> breaks(prototype.clone());
  breaks->setText(bytes.getAlias(), error);
  if (U_FAILURE(error)) return Invalid("ICU cannot find the graphemes: {}", u_errorName(error));

  AlignedText result;
  for (Span grapheme; grapheme.end < text.size();) {
    grapheme = {grapheme.end, breaks->next()};
    if (grapheme.size() <= kLongestWholeGrapheme && TryToReplace(map, text, grapheme, result))
      continue;
    ForEachCharacter(text.text(), grapheme, [&](Character each) {
      if (!TryToReplace(map, text, each.bytes, result)) result.AppendPart(text, each.bytes);
    });
  }
  return result;
}

}  // namespace

Normalizer ReadPrecompiled(JsonValue spec) {
  std::string bytes;
  std::optional<CharacterMap> map;
  if (absl::Base64Unescape(spec.String(), &bytes)) map = CharacterMap::Parse(bytes);
  UErrorCode error = U_ZERO_ERROR;
  const std::shared_ptr<const icu::BreakIterator> graphemes(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), error));
  if (U_FAILURE(error)) spec.Fail(fmt::format("needs ICU's graphemes: {}", u_errorName(error)));
  if (!map) {
    spec.Fail("is not a SentencePiece character map in Base64");
    return nullptr;
  }
  return [map = *std::move(map), graphemes](const AlignedText& text) {
    return Apply(map, *graphemes, text);
  };
}

}  // namespace ragtime::text
