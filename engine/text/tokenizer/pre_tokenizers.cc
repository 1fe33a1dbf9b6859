#include "engine/text/tokenizer/pre_tokenizers.h"

#include "engine/text/tokenizer/pattern.h"
#include "engine/text/tokenizer/stages.h"

namespace ragtime::text {
namespace {

// What becomes of the delimiters.
enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

using FindDelimiters = std::function<absl::StatusOr<std::vector<Span>>(std::string_view, Span)>;

Behavior ReadBehavior(JsonValue spec) {
  const std::string name = spec.StringOr("Isolated");
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  if (name != "Isolated") spec.Expected("a known behavior, such as Isolated");
  return Behavior::kIsolated;
}

template <typename Test>
FindDelimiters EachCharacter(Test is_delimiter) {
  return [=](std::string_view text, Span word) {
    std::vector<Span> found;
    ForEachCharacter(text, word, [&](Character each) {
      if (is_delimiter(each.code)) found.push_back(each.bytes);
    });
    return found;
  };
}

FindDelimiters EachMatch(Pattern pattern) {
  return std::bind_front(&Pattern::FindAll, std::move(pattern));
}

// Whether a piece joins the one before it. Each piece is a delimiter, or what lies between two.
bool Joins(Behavior behavior, bool follows_delimiter, bool is_delimiter) {
  switch (behavior) {
    case Behavior::kMergedWithPrevious:
      return is_delimiter && !follows_delimiter;
    case Behavior::kMergedWithNext:
      return follows_delimiter && !is_delimiter;
    case Behavior::kContiguous:
      return follows_delimiter == is_delimiter;
    default:
      return false;
  }
}

// With `inverts`, the delimiters are what lies between the things that `find` finds.
PreTokenizer Split(FindDelimiters find, Behavior behavior, bool inverts = false) {
  return [=, find = std::move(find)](Words& words) {
    std::vector<Span> pieces;
    for (const Span word : words.spans) {
      std::optional<bool> follows_delimiter;
      const auto add = [&](Span piece, bool is_delimiter) {
        if (follows_delimiter && Joins(behavior, *follows_delimiter, is_delimiter)) {
          pieces.back().end = piece.end;
        } else if (behavior != Behavior::kRemoved || !is_delimiter) {
          pieces.push_back(piece);
        }
        follows_delimiter = is_delimiter;
      };
      RAGTIME_ASSIGN_OR_RETURN(const std::vector<Span> found, find(words.text.text(), word));
      int32_t done = word.begin;
      for (const Span match : found) {
        if (done < match.begin) add({done, match.begin}, inverts);
        add(match, !inverts);
        done = match.end;
      }
      if (done < word.end) add({done, word.end}, inverts);
    }
    std::erase_if(pieces, [](Span piece) { return piece.size() == 0; });
    words.spans = std::move(pieces);
    return absl::OkStatus();
  };
}

// `rewrite(old, word, result)` appends the new form of each word.
template <typename Rewrite>
PreTokenizer RewriteWords(Rewrite rewrite) {
  return [=](Words& words) {
    AlignedText result;
    for (Span& word : words.spans) {
      const int32_t begin = result.size();
      rewrite(words.text, word, result);
      word = {begin, result.size()};
    }
    words.text = std::move(result);
    return absl::OkStatus();
  };
}

void ReadByteLevel(JsonValue spec, std::vector<PreTokenizer>& stages) {
  if (spec["add_prefix_space"].BoolOr(true)) {
    stages.push_back(RewriteWords([](const AlignedText& old, Span word, AlignedText& result) {
      if (old.text()[word.begin] != ' ') result.Append(' ', old.OriginAt(word.begin));
      result.AppendPart(old, word);
    }));
  }
  if (spec["use_regex"].BoolOr(true)) {
    // GPT-2's words are contractions, and runs of letters, digits, symbols or spaces.
    const Pattern words(
        R"('(?:[stmd]|re|ve|ll)| ?(?:\p{L}+|\p{N}+|[^\s\p{L}\p{N}]+)|\s+(?!\S)|\s+)");
    stages.push_back(Split(EachMatch(words), Behavior::kIsolated));
  }
  stages.push_back(RewriteWords([](const AlignedText& old, Span word, AlignedText& result) {
    for (int32_t place = word.begin; place < word.end; ++place) {
      result.Append(CharacterForByte(old.text()[place]), old.OriginAt(place));
    }
  }));
}

void ReadMetaspace(JsonValue spec, std::vector<PreTokenizer>& stages) {
  const Metaspace options(spec);
  const char32_t mark = options.replacement;
  stages.push_back(RewriteWords([=](const AlignedText& old, Span word, AlignedText& result) {
    const char32_t first = CharacterAt(old.text(), word.begin).code;
    const Span origin = old.OriginAt(word.begin);
    const bool wants_mark = options.prepend == Metaspace::Prepend::kAlways ||
                            (options.prepend == Metaspace::Prepend::kFirst && origin.begin == 0);
    if (wants_mark && first != ' ' && first != mark) result.Append(mark, origin);
    ForEachCharacter(old.text(), word, [&](Character each) {
      result.Append(each.code == ' ' ? mark : each.code, old.OriginAt(each.bytes.begin));
    });
  }));
  if (!options.splits) return;
  stages.push_back(
      Split(EachCharacter([=](char32_t code) { return code == mark; }), Behavior::kMergedWithNext));
}

}  // namespace

std::vector<PreTokenizer> ReadPreTokenizers(JsonValue spec) {
  const PreTokenizer at_whitespace = Split(EachCharacter(IsWhitespace), Behavior::kRemoved);
  std::vector<PreTokenizer> stages;
  ForEachStage(spec, "pretokenizers", [&](const std::string& type, JsonValue stage) {
    if (type == "BertPreTokenizer") {
      stages.push_back(at_whitespace);
      stages.push_back(Split(EachCharacter(IsPunctuation), Behavior::kIsolated));
    } else if (type == "ByteLevel") {
      ReadByteLevel(stage, stages);
    } else if (type == "Metaspace") {
      ReadMetaspace(stage, stages);
    } else if (type == "WhitespaceSplit") {
      stages.push_back(at_whitespace);
    } else if (type == "Whitespace") {
      stages.push_back(at_whitespace);
      stages.push_back(Split(EachCharacter(IsWordCharacter), Behavior::kContiguous));
    } else if (type == "Punctuation") {
      stages.push_back(Split(EachCharacter(IsPunctuation), ReadBehavior(stage["behavior"])));
    } else if (type == "Digits") {
      const bool one_by_one = stage["individual_digits"].Bool();
      stages.push_back(Split(EachCharacter(IsNumeric),
                             one_by_one ? Behavior::kIsolated : Behavior::kContiguous));
    } else if (type == "Split") {
      stages.push_back(Split(EachMatch(Pattern(stage["pattern"])), ReadBehavior(stage["behavior"]),
                             stage["invert"].BoolOr(false)));
    } else {
      return false;
    }
    return true;
  });
  return stages;
}

}  // namespace ragtime::text
