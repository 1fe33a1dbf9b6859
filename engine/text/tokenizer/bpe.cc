// Byte-pair encoding starts from a word's characters. It then merges the pair of neighbours that
// comes first in a list of merges, again and again. A heap makes that O(n log n).

#include <queue>

#include "engine/text/tokenizer/subword_model.h"

namespace ragtime::text {
namespace {

class Bpe final : public SubwordModel {
 public:
  explicit Bpe(JsonValue spec)
      : SubwordModel(spec["vocab"]),
        continuation_(spec["continuing_subword_prefix"].StringOr("")),
        word_end_(spec["end_of_word_suffix"].StringOr("")),
        fuses_unknowns_(spec["fuse_unk"].BoolOr(false)),
        falls_back_to_bytes_(spec["byte_fallback"].BoolOr(false)),
        ignores_merges_(spec["ignore_merges"].BoolOr(false)) {
    if (spec["dropout"].NumberOr(0) != 0) {
      spec["dropout"].Fail("would make the ids random", absl::StatusCode::kUnimplemented);
    }
    if (const JsonValue token = spec["unk_token"]; !token.is_null()) {
      unknown_ = vocabulary().Find(token.String());
      lacks_its_unknown_ = !unknown_;
    }
    int32_t rank = 0;
    merges_.reserve(spec["merges"].size());
    for (const JsonValue merge : spec["merges"]) ReadMerge(merge, rank++);
  }

  absl::Status Cut(std::string_view word, std::vector<Subword>& subwords) const override {
    if (const auto whole = ignores_merges_ ? vocabulary().Find(word) : std::nullopt) {
      subwords.push_back({*whole, Whole(word)});
      return absl::OkStatus();
    }
    if (!Spell(word, subwords) && lacks_its_unknown_) {
      return absl::InvalidArgumentError("the vocabulary lacks a character, and its unk_token too");
    }
    MergeAll(subwords);
    return absl::OkStatus();
  }

 private:
  struct Merge {
    int32_t rank;
    TokenId result;
  };

  // A merge is a pair of tokens, or one string with a space between the two.
  void ReadMerge(JsonValue spec, int32_t rank) {
    std::string_view left, right;
    if (spec.is_array()) {
      left = spec.At(0).String();
      right = spec.At(1).String();
    } else {
      const std::string_view both = spec.String();
      if (both.starts_with("#version")) return;
      left = both.substr(0, both.find(' '));
      right = both.substr(std::min(left.size() + 1, both.size()));
    }
    std::string merged(left);
    merged += right.substr(std::min(continuation_.size(), right.size()));
    merges_[{Lookup(spec, left), Lookup(spec, right)}] = {rank, Lookup(spec, merged)};
  }

  // Adds the tokens of the word's characters, and returns whether all of them are known. Without
  // an unknown token, the others are left out.
  bool Spell(std::string_view word, std::vector<Subword>& subwords) const {
    bool knows_all = true, follows_unknown = false;
    std::string token;
    ForEachCharacter(word, Whole(word), [&](Character each) {
      token.clear();
      if (each.bytes.begin > 0) token += continuation_;
      token += each.bytes.In(word);
      if (each.bytes.end == std::ssize(word)) token += word_end_;

      const size_t before = subwords.size();
      if (const std::optional<TokenId> id = vocabulary().Find(token)) {
        subwords.push_back({*id, each.bytes});
      } else if (falls_back_to_bytes_) {
        for (const TokenId byte : SpellInBytes(vocabulary(), token))
          subwords.push_back({byte, each.bytes});
      }
      const bool is_unknown = subwords.size() == before;
      if (is_unknown && unknown_ && follows_unknown && fuses_unknowns_) {
        subwords.back().bytes.end = each.bytes.end;
      } else if (is_unknown && unknown_) {
        subwords.push_back({*unknown_, each.bytes});
      }
      follows_unknown = is_unknown;
      knows_all &= !is_unknown;
    });
    return knows_all;
  }

  void MergeAll(std::vector<Subword>& subwords) const {
    // The subwords form a linked list. One that was merged into its left neighbour becomes kGone.
    constexpr TokenId kGone = -1;
    const auto count = static_cast<int32_t>(subwords.size());
    std::vector<int32_t> previous(count), next(count);
    for (int32_t i = 0; i < count; ++i) {
      previous[i] = i - 1;
      next[i] = i + 1;
    }
    const auto merge_at = [&](int32_t left) -> const Merge* {
      if (left < 0 || next[left] == count) return nullptr;
      const auto found = merges_.find({subwords[left].id, subwords[next[left]].id});
      return found != merges_.end() ? &found->second : nullptr;
    };

    using Candidate = std::pair<int32_t, int32_t>;  // A rank, and the place of the left subword.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
    const auto consider = [&](int32_t left) {
      if (const Merge* merge = merge_at(left)) candidates.emplace(merge->rank, left);
    };
    for (int32_t left = 0; left < count; ++left) consider(left);
    while (!candidates.empty()) {
      const auto [rank, left] = candidates.top();
      candidates.pop();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;  // One of the two has changed.
      const int32_t right = next[left];
      subwords[left] = {merge->result, {subwords[left].bytes.begin, subwords[right].bytes.end}};
      subwords[right].id = kGone;
      next[left] = next[right];
      if (next[left] < count) previous[next[left]] = left;
      consider(previous[left]);
      consider(left);
    }
    std::erase_if(subwords, [](const Subword& subword) { return subword.id == kGone; });
  }

  const std::string continuation_;
  const std::string word_end_;
  const bool fuses_unknowns_;
  const bool falls_back_to_bytes_;
  const bool ignores_merges_;  // A word that is in the vocabulary is then one token.
  std::optional<TokenId> unknown_;
  bool lacks_its_unknown_ = false;
  absl::flat_hash_map<std::pair<TokenId, TokenId>, Merge> merges_;
};

}  // namespace

std::unique_ptr<const SubwordModel> ReadBpe(JsonValue spec) { return std::make_unique<Bpe>(spec); }

}  // namespace ragtime::text
