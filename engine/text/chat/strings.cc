#include "engine/text/chat/strings.h"

#include <unicode/uchar.h>

#include <algorithm>

#include "base/status.h"
#include "engine/text/tokenizer/unicode.h"

namespace ragtime::text::jinja {
namespace {

bool IsPythonSpace(char32_t code) { return IsWhitespace(code) || (code >= 0x1C && code <= 0x1F); }

// Returns the place of the first character from `place` on whose being a space is `is_space`.
int32_t FindSpace(const std::string& text, int32_t place, bool is_space) {
  while (place < std::ssize(text) && IsPythonSpace(CharacterAt(text, place).code) != is_space)
    place = CharacterAt(text, place).bytes.end;
  return place;
}

Value::List SplitAt(const Text& text, const std::string& separator, int64_t most_cuts) {
  Value::List parts;
  size_t begin = 0;
  for (size_t end; std::ssize(parts) != most_cuts &&
                   (end = text.bytes().find(separator, begin)) != std::string::npos;
       begin = end + separator.size()) {
    parts.emplace_back(text.Part(begin, end));
  }
  parts.emplace_back(text.Part(begin, text.size()));
  return parts;
}

}  // namespace

Value Strip(Call& call, Ends ends) {
  const Text text = call.TextAt(0);
  const Value given = call.Get(1, "chars");
  const std::string& bytes = text.bytes();
  const auto goes = [&](Character each) {
    if (given.kind() != Value::kText) return IsPythonSpace(each.code);
    return given.text().bytes().find(each.bytes.In(bytes)) != std::string::npos;
  };
  Span kept = Whole(bytes);
  while (ends != Ends::kRight && kept.size() > 0 && goes(CharacterAt(bytes, kept.begin)))
    kept.begin = CharacterAt(bytes, kept.begin).bytes.end;
  while (ends != Ends::kLeft && kept.size() > 0 && goes(CharacterBefore(bytes, kept.end)))
    kept.end = CharacterBefore(bytes, kept.end).bytes.begin;
  return Value(text.Part(kept.begin, kept.end));
}

Value ChangeCase(Call& call, Case wanted) {
  const Text text = call.TextAt(0);
  std::string changed;
  bool starts_word = true;
  ForEachCharacter(text.bytes(), Whole(text.bytes()), [&](Character each) {
    const auto code = static_cast<UChar32>(each.code);
    const bool is_upper = wanted == Case::kUpper || (wanted != Case::kLower && starts_word);
    changed += Utf8Of(is_upper ? u_toupper(code) : u_tolower(code));
    starts_word = wanted == Case::kTitle && u_isalpha(code) == 0;
  });
  return Value(text.Rewritten(changed));
}

Value HasAffix(Call& call, Ends end) {
  const std::string text = call.TextAt(0).bytes();
  const Value given = call.Get(1);
  return Value(std::ranges::any_of(
      given.kind() == Value::kList ? given.items() : Value::List{given}, [&](const Value& affix) {
        const std::string bytes = affix.ToText().bytes();
        return end == Ends::kLeft ? text.starts_with(bytes) : text.ends_with(bytes);
      }));
}

Value SplitText(Call& call) {
  const Text text = call.TextAt(0);
  const Value separator = call.Get(1, "sep");
  const int64_t most_cuts = call.IntegerOr(-1, 2, "maxsplit");
  if (separator.kind() == Value::kText) {
    if (!separator.IsTrue()) return call.Fail(Invalid("the separator is empty"));
    return Value(SplitAt(text, separator.text().bytes(), most_cuts));
  }
  Value::List words;
  const int32_t size = Whole(text.bytes()).end;
  for (int32_t begin = 0, end = 0; (begin = FindSpace(text.bytes(), end, false)) < size;) {
    end = std::ssize(words) == most_cuts ? size : FindSpace(text.bytes(), begin, true);
    words.emplace_back(text.Part(begin, end));
  }
  return Value(std::move(words));
}

Value ReplaceText(Call& call) {
  const Text old = call.TextAt(1);
  if (old.size() == 0) return call.Fail(Unsupported("the text to replace is empty"));
  return JoinTexts(call, SplitAt(call.TextAt(0), old.bytes(), call.IntegerOr(-1, 3, "count")),
                   call.TextAt(2));
}

Value Indent(Call& call) {
  const std::string spaces(std::clamp<int64_t>(call.IntegerOr(4, 1, "width"), 0, 64), ' ');
  const bool indents_first = call.Get(2, "first").IsTrue(),
             indents_blank = call.Get(3, "blank").IsTrue();
  Value::List lines = SplitAt(call.TextAt(0), "\n", -1);
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i == 0 ? indents_first : indents_blank || lines[i].IsTrue())
      lines[i] = Value(Text(spaces) += lines[i].text());
  }
  return JoinTexts(call, lines, Text("\n"));
}

Value JoinTexts(Call& call, const Value::List& items, const Text& separator) {
  Text joined;
  for (const Value& item : items) {
    if (&item != items.data()) joined += separator;
    joined += item.ToText();
    if (joined.size() > kMostWeight) return call.Fail(Invalid("the text is too long"));
  }
  return Value(std::move(joined));
}

}  // namespace ragtime::text::jinja
