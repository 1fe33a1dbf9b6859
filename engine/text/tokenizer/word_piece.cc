// WordPiece takes the longest token that fits, again and again. If at some point none fits, the
// whole word is unknown.

#include "engine/text/tokenizer/subword_model.h"

namespace ragtime::text {
namespace {

class WordPiece final : public SubwordModel {
 public:
  explicit WordPiece(JsonValue spec)
      : SubwordModel(spec["vocab"]),
        unknown_(Lookup(spec["unk_token"], spec["unk_token"].String())),
        continuation_(spec["continuing_subword_prefix"].String()),
        most_characters_(spec["max_input_chars_per_word"].OptionalInt(0).value_or(100)) {}

  absl::Status Cut(std::string_view word, std::vector<Subword>& subwords) const override {
    if (CountCharacters(word) > most_characters_ || !CutGreedily(word, subwords)) {
      subwords = {{unknown_, Whole(word)}};
    }
    return absl::OkStatus();
  }

 private:
  bool CutGreedily(std::string_view word, std::vector<Subword>& subwords) const {
    for (int32_t done = 0; done < std::ssize(word); done = subwords.back().bytes.end) {
      std::optional<Subword> longest;
      const std::string_view stem = done > 0 ? continuation_ : std::string_view();
      vocabulary().ForEachPrefix(stem, word.substr(done), [&](TokenId id, int32_t size) {
        longest = {id, {done, done + size}};
      });
      if (!longest) return false;
      subwords.push_back(*longest);
    }
    return true;
  }

  const TokenId unknown_;
  const std::string continuation_;  // It starts each token that does not start a word.
  const int64_t most_characters_;
};

}  // namespace

std::unique_ptr<const SubwordModel> ReadWordPiece(JsonValue spec) {
  return std::make_unique<WordPiece>(spec);
}

}  // namespace ragtime::text
