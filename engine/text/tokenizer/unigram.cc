// Unigram gives each token a log-probability, and finds the cut with the highest sum by Viterbi's
// algorithm.

#include <algorithm>

#include "base/status.h"
#include "engine/text/tokenizer/subword_model.h"

namespace ragtime::text {
namespace {

class Unigram final : public SubwordModel {
 public:
  explicit Unigram(JsonValue spec)
      : SubwordModel(spec["vocab"]), falls_back_to_bytes_(spec["byte_fallback"].BoolOr(false)) {
    for (const JsonValue pair : spec["vocab"]) scores_.push_back(pair.At(1).Number());
    if (scores_.empty()) {
      spec["vocab"].Expected("a list of tokens and their scores");
      return;
    }
    constexpr double kUnknownPenalty = 10;
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    unknown_ = static_cast<TokenId>(
        spec["unk_id"].OptionalInt(0, std::ssize(scores_) - 1).value_or(kNone));
  }

  absl::Status Cut(std::string_view word, std::vector<Subword>& subwords) const override {
    for (const Subword& subword : BestCut(word)) {
      if (subword.id != unknown_) {
        subwords.push_back(subword);
      } else {
        RAGTIME_RETURN_IF_ERROR(AddUnknown(word, subword.bytes, subwords));
      }
    }
    return absl::OkStatus();
  }

 private:
  static constexpr TokenId kNone = -1;

  // Neighbouring unknown characters become one subword.
  std::vector<Subword> BestCut(std::string_view word) const {
    struct Path {
      double score = 0;
      int32_t last_begin = -1;  // Where its last token begins, or -1 if no path ends here yet.
      TokenId last_id = kNone;
    };
    std::vector<Path> best(word.size() + 1);  // By where the path ends.
    ForEachCharacter(word, Whole(word), [&](Character each) {
      const int32_t begin = each.bytes.begin;
      const auto extend = [&](TokenId id, int32_t size, double score) {
        Path& path = best[begin + size];
        score += best[begin].score;
        if (path.last_begin < 0 || score > path.score) path = {score, begin, id};
      };
      bool is_known = false;
      vocabulary().ForEachPrefix("", word.substr(begin), [&](TokenId id, int32_t size) {
        extend(id, size, scores_[id]);
        is_known |= size == each.bytes.size();
      });
      if (!is_known) extend(unknown_, each.bytes.size(), unknown_score_);
    });

    std::vector<Subword> cut;
    for (int32_t end = Whole(word).end; end > 0; end = best[end].last_begin) {
      const Path& path = best[end];
      if (path.last_id == unknown_ && !cut.empty() && cut.back().id == unknown_) {
        cut.back().bytes.begin = path.last_begin;
      } else {
        cut.push_back({path.last_id, {path.last_begin, end}});
      }
    }
    std::ranges::reverse(cut);
    return cut;
  }

  absl::Status AddUnknown(std::string_view word, Span bytes, std::vector<Subword>& subwords) const {
    if (unknown_ == kNone) return Invalid("the vocabulary lacks a character, and has no unk_id");
    const std::optional<TokenId> whole = vocabulary().Find(bytes.In(word));
    std::vector<TokenId> ids;
    if (!whole && falls_back_to_bytes_) ids = SpellInBytes(vocabulary(), bytes.In(word));
    if (ids.empty()) ids = {whole.value_or(unknown_)};
    for (const TokenId id : ids) subwords.push_back({id, bytes});
    return absl::OkStatus();
  }

  const bool falls_back_to_bytes_;
  std::vector<double> scores_;  // By id.
  TokenId unknown_ = kNone;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<const SubwordModel> ReadUnigram(JsonValue spec) {
  return std::make_unique<Unigram>(spec);
}

}  // namespace ragtime::text
