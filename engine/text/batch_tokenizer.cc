#include "engine/text/batch_tokenizer.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime::text {
namespace {

// LangChain sends the ids of OpenAI's tokenizer unless it is told not to.
constexpr std::string_view kAdviceOnIds =
    "Send texts, or the ids of this model's own tokenizer. In LangChain's OpenAIEmbeddings, set "
    "check_embedding_ctx_length=False";

// Shares `room` between two texts. The longer is cut first, and then both alike.
std::pair<int64_t, int64_t> ShareLongestFirst(int64_t first, int64_t second, int64_t room) {
  const int64_t shorter = std::min({first, second, room / 2});
  if (first > second) return {room - shorter, shorter};
  return {shorter, room - shorter};
}

class BatchTokenizer {
 public:
  BatchTokenizer(const Tokenizer& tokenizer, const TextRules& rules, const TextOptions& options,
                 std::string prompt)
      : tokenizer_(tokenizer), rules_(rules), options_(options), prompt_(std::move(prompt)) {}

  // This counts an inserted token before the prompt, but none after it.
  absl::StatusOr<int64_t> CountPromptTokens() const {
    if (prompt_.empty()) return 0;
    RAGTIME_ASSIGN_OR_RETURN(const Tokens own, tokenizer_.Encode(prompt_));
    const Tokens all = tokenizer_.Join(own, nullptr, options_.inserts_tokens);
    return std::ssize(all) - (!all.empty() && tokenizer_.IsSpecial(all.back().id) ? 1 : 0);
  }

  absl::StatusOr<Tokens> Tokenize(const TextInput& input) {
    if (input.ids) {
      RAGTIME_ASSIGN_OR_RETURN(const Tokens own, FromIds(*input.ids));
      return Fit(own, nullptr);
    }
    // A reranker's pairs all start with the same query.
    if (!first_ || first_text_.data() != input.text.data() ||
        first_text_.size() != input.text.size()) {
      RAGTIME_ASSIGN_OR_RETURN(first_, EncodeAfterPrompt(input.text));
      first_text_ = input.text;
    }
    if (!input.pair) return Fit(*first_, nullptr);
    RAGTIME_ASSIGN_OR_RETURN(Tokens second,
                             Within("the pair's second text", tokenizer_.Encode(*input.pair)));
    second.resize(std::min(std::ssize(second), options_.most_pair_tokens.value_or(INT64_MAX)));
    return Fit(*first_, &second);
  }

 private:
  absl::StatusOr<Tokens> EncodeAfterPrompt(std::string_view text) const {
    if (prompt_.empty() || std::ssize(text) > Tokenizer::kMaxTextBytes)
      return tokenizer_.Encode(text);
    RAGTIME_ASSIGN_OR_RETURN(Tokens tokens, tokenizer_.Encode(prompt_ + std::string(text)));
    const int32_t shift = Whole(prompt_).end;
    for (Token& token : tokens) {
      token.bytes = {std::max(token.bytes.begin - shift, 0), std::max(token.bytes.end - shift, 0)};
    }
    return tokens;
  }

  // Returns the tokens between the inserted ones. Another tokenizer's ids would give a wrong
  // answer in silence, so ids without this one's inserted tokens are refused.
  absl::StatusOr<Tokens> FromIds(absl::Span<const int64_t> ids) const {
    if (!prompt_.empty()) return Invalid("ids cannot take the model's prompt, so send texts");
    for (const int64_t id : ids) {
      if (tokenizer_.TokenOf(id) != nullptr) continue;
      return Invalid("{} is not an id of the model's vocabulary. {}", id, kAdviceOnIds);
    }
    const Tokens frame = tokenizer_.Join({{.word = 0}}, nullptr);
    const auto text = std::ranges::find_if_not(frame, &Token::is_inserted);
    for (auto token = frame.begin(); token != frame.end(); ++token) {
      if (token == text) continue;
      const bool is_before = token < text;
      const int64_t place =
          is_before ? token - frame.begin() : std::ssize(ids) - (frame.end() - token);
      if (ids.size() + 1 >= frame.size() && ids[place] == token->id) continue;
      return Invalid("the ids do not {} with {}, as those of the model's tokenizer do. {}",
                     is_before ? "start" : "end", token->id, kAdviceOnIds);
    }
    Tokens tokens;
    for (const int64_t id : ids.subspan(text - frame.begin(), ids.size() + 1 - frame.size())) {
      tokens.push_back({.id = static_cast<int32_t>(id), .word = 0});
    }
    return tokens;
  }

  absl::StatusOr<Tokens> Fit(const Tokens& first, const Tokens* second) const {
    const bool is_pair = second != nullptr;
    const int64_t inserted = options_.inserts_tokens ? tokenizer_.CountInserted(is_pair) : 0;
    const int64_t length = std::ssize(first) + (is_pair ? std::ssize(*second) : 0) + inserted;
    const int64_t most = options_.runs_model ? rules_.max_length.value_or(length) : length;
    if (length == 0 && options_.runs_model) return Invalid("it has no tokens");
    if (length <= most) return tokenizer_.Join(first, second, options_.inserts_tokens);
    if (!options_.truncates.value_or(rules_.truncates) || most <= inserted) {
      return Invalid(
          "it has {} tokens, but the model takes at most {}. Shorten it, ask for \"truncate\", or "
          "give the model the setting truncate=true",
          length, most);
    }
    if (!is_pair)
      return tokenizer_.Join(Cut(first, most - inserted), nullptr, options_.inserts_tokens);
    const auto [of_first, of_second] =
        ShareLongestFirst(std::ssize(first), std::ssize(*second), most - inserted);
    const Tokens kept = Cut(*second, of_second);
    return tokenizer_.Join(Cut(first, of_first), &kept, options_.inserts_tokens);
  }

  Tokens Cut(const Tokens& tokens, int64_t kept) const {
    const bool cuts_start =
        options_.truncation_side.value_or(rules_.truncation_side) == TextOptions::Side::kLeft;
    const auto begin = cuts_start ? tokens.end() - kept : tokens.begin();
    return {begin, begin + kept};
  }

  const Tokenizer& tokenizer_;
  const TextRules& rules_;
  const TextOptions& options_;
  const std::string prompt_;
  std::string_view first_text_;  // That of the last input.
  std::optional<Tokens> first_;
};

}  // namespace

absl::Status TokenizeBatch(const Tokenizer& tokenizer, const TextRules& rules, TextBatch& batch,
                           absl::FunctionRef<absl::Status()> checkpoint) {
  RAGTIME_ASSIGN_OR_RETURN(std::string prompt, rules.Prompt(batch.options.prompt_name));
  BatchTokenizer each(tokenizer, rules, batch.options, std::move(prompt));
  RAGTIME_ASSIGN_OR_RETURN(batch.prompt_tokens, Within("the prompt", each.CountPromptTokens()));
  batch.tokens.reserve(batch.inputs.size());
  for (const TextInput& input : batch.inputs) {
    RAGTIME_RETURN_IF_ERROR(checkpoint());
    absl::StatusOr<Tokens> tokens = each.Tokenize(input);
    if (!tokens.ok()) return Within(fmt::format("text {}", batch.tokens.size()), tokens.status());
    batch.tokens.push_back(*std::move(tokens));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::text
