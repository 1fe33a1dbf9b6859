#include "engine/text/tokenizer/normalizers.h"

#include <unicode/uchar.h>

#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/stages.h"

namespace ragtime::text {
namespace {

// Each character is lowered by itself, so a final sigma stays an ordinary one.
AlignedText Lowercase(const AlignedText& text) {
  return text.Rewritten([](char32_t code, Span origin, AlignedText& result) {
    result.Append(u_tolower(static_cast<UChar32>(code)), origin);
    if (code == U'\u0130') result.Append(U'\u0307', origin);  // İ keeps its dot.
  });
}

template <typename Test>
AlignedText Without(Test is_dropped, const AlignedText& text) {
  return text.Rewritten([&](char32_t code, Span origin, AlignedText& result) {
    if (!is_dropped(code)) result.Append(code, origin);
  });
}

void ReadBert(JsonValue spec, std::vector<Normalizer>& stages) {
  const bool cleans = spec["clean_text"].BoolOr(true);
  const bool spaces_chinese = spec["handle_chinese_chars"].BoolOr(true);
  stages.emplace_back([=](const AlignedText& text) {
    return text.Rewritten([&](char32_t code, Span origin, AlignedText& result) {
      if (cleans && (code == U'\uFFFD' || IsControl(code))) return;
      const bool stands_apart = spaces_chinese && IsChinese(code);
      if (stands_apart) result.Append(' ', origin);
      result.Append(cleans && IsWhitespace(code) ? ' ' : code, origin);
      if (stands_apart) result.Append(' ', origin);
    });
  });
  const bool lowers = spec["lowercase"].BoolOr(true);
  if (spec["strip_accents"].BoolOr(lowers)) {
    stages.emplace_back([](const AlignedText& text) {
      return Without(IsAccent, ToNormalForm({.is_compatible = false, .is_composed = false}, text));
    });
  }
  if (lowers) stages.emplace_back(Lowercase);
}

// What is put in stands for the last character of what it replaces.
Normalizer ReadReplace(JsonValue spec) {
  return [pattern = Pattern(spec["pattern"]), content = spec["content"].String()](
             const AlignedText& text) -> absl::StatusOr<AlignedText> {
    RAGTIME_ASSIGN_OR_RETURN(const auto matches, pattern.FindAll(text.text(), Whole(text.text())));
    AlignedText result;
    int32_t done = 0;
    for (const Span match : matches) {
      result.AppendPart(text, {done, match.begin});
      result.Append(content, text.OriginAt(std::max(match.end - 1, 0)));
      done = match.end;
    }
    result.AppendPart(text, {done, text.size()});
    return result;
  };
}

Normalizer ReadPrepend(JsonValue spec) {
  return [prefix = spec["prepend"].String()](const AlignedText& text) {
    AlignedText result;
    if (text.size() > 0) result.Append(prefix, text.OriginAt(0));
    result.AppendPart(text, {0, text.size()});
    return result;
  };
}

Normalizer ReadStrip(JsonValue spec) {
  return [left = spec["strip_left"].Bool(),
          right = spec["strip_right"].Bool()](const AlignedText& text) {
    Span kept = {0, text.size()};
    if (left) kept = SkipLeadingWhitespace(text.text(), kept);
    if (right) kept = SkipTrailingWhitespace(text.text(), kept);
    AlignedText result;
    result.AppendPart(text, kept);
    return result;
  };
}

AlignedText StripAccents(const AlignedText& text) { return Without(IsMark, text); }

}  // namespace

std::vector<Normalizer> ReadNormalizers(JsonValue spec, bool lowercase) {
  std::vector<Normalizer> stages;
  ForEachStage(spec, "normalizers", [&](const std::string& type, JsonValue stage) {
    if (type == "BertNormalizer") {
      ReadBert(stage, stages);
    } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      const NormalForm form = {.is_compatible = type[2] == 'K', .is_composed = type.back() == 'C'};
      stages.emplace_back(std::bind_front(ToNormalForm, form));
    } else if (type == "Lowercase") {
      stages.emplace_back(Lowercase);
      lowercase = false;
    } else if (type == "StripAccents") {
      stages.emplace_back(StripAccents);
    } else if (type == "Precompiled") {
      stages.push_back(ReadPrecompiled(stage["precompiled_charsmap"]));
    } else if (type == "Replace") {
      stages.push_back(ReadReplace(stage));
    } else if (type == "Prepend") {
      stages.push_back(ReadPrepend(stage));
    } else if (type == "Strip") {
      stages.push_back(ReadStrip(stage));
    } else {
      return false;
    }
    return true;
  });
  if (lowercase) stages.emplace(stages.begin(), Lowercase);
  return stages;
}

}  // namespace ragtime::text
