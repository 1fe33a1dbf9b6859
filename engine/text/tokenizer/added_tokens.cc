#include "engine/text/tokenizer/added_tokens.h"

namespace ragtime::text {
namespace {

bool StandsAlone(std::string_view text, Span token) {
  return (token.begin == 0 || !IsWordCharacter(CharacterBefore(text, token.begin).code)) &&
         (token.end == std::ssize(text) || !IsWordCharacter(CharacterAt(text, token.end).code));
}

}  // namespace

// Hugging Face's library does not read the ids in the file. A token keeps the id that the model's
// vocabulary has for it, and the others are numbered on from the vocabulary's size.
AddedTokens::AddedTokens(JsonValue spec, const Vocabulary& of_model,
                         const std::function<std::string(const std::string&)>& normalize) {
  absl::flat_hash_map<std::string, TokenId> new_ids;
  std::vector<Vocabulary::Entry> original, normalized;
  for (const JsonValue token : spec) {
    const std::string& content = token["content"].String();
    if (content.empty()) continue;
    std::optional<TokenId> id = of_model.Find(content);
    if (!id) id = new_ids.emplace(content, of_model.size() + new_ids.size()).first->second;
    const bool is_special = token["special"].BoolOr(false);
    rules_[*id] = {.is_single_word = token["single_word"].BoolOr(false),
                   .takes_left_space = token["lstrip"].BoolOr(false),
                   .takes_right_space = token["rstrip"].BoolOr(false),
                   .is_special = is_special};
    if (token["normalized"].BoolOr(!is_special)) {
      normalized.push_back({normalize(content), *id});
    } else {
      original.push_back({content, *id});
    }
  }
  in_original_ = Vocabulary(std::move(original));
  in_normalized_ = Vocabulary(std::move(normalized));
}

// The leftmost token wins, and of those that start there the longest.
std::vector<AddedTokens::Piece> AddedTokens::Split(In kind, std::string_view text,
                                                   absl::FunctionRef<bool(Span)> is_plain) const {
  const Vocabulary& tokens = kind == In::kOriginal ? in_original_ : in_normalized_;
  const int32_t end = Whole(text).end;
  std::vector<Piece> pieces;
  int32_t done = 0;
  for (int32_t place = 0; place < end && tokens.size() > 0;) {
    Piece token;
    tokens.ForEachPrefix("", text.substr(place), [&](TokenId id, int32_t size) {
      if (!IsSpecial(id) || !is_plain({place, place + size})) token = {{place, place + size}, id};
    });
    place = token.id ? token.bytes.end : place + 1;
    if (!token.id) continue;

    const Rules& rules = rules_.at(*token.id);
    Span& bytes = token.bytes;
    if (rules.is_single_word && !StandsAlone(text, bytes)) continue;
    // A token may lie within the whitespace that the one before it took.
    if (rules.takes_left_space && done < bytes.begin) {
      bytes.begin = SkipTrailingWhitespace(text, {done, bytes.begin}).end;
    }
    if (rules.takes_right_space) {
      bytes.end = SkipLeadingWhitespace(text, {std::max(bytes.end, done), end}).begin;
    }
    if (done < bytes.begin) pieces.push_back({{done, bytes.begin}});
    pieces.push_back(token);
    done = bytes.end;
  }
  if (done < end) pieces.push_back({{done, end}});
  return pieces;
}

const std::string* AddedTokens::TokenOf(TokenId id) const {
  const std::string* token = in_original_.TokenOf(id);
  return token != nullptr ? token : in_normalized_.TokenOf(id);
}

bool AddedTokens::IsSpecial(TokenId id) const {
  const auto found = rules_.find(id);
  return found != rules_.end() && found->second.is_special;
}

}  // namespace ragtime::text
