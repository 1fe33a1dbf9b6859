#include "engine/generation/prompts.h"

#include "base/status.h"
#include "engine/model/items.h"

namespace ragtime {
namespace {

absl::StatusOr<text::Tokens> TokensOfInput(const Generator& generator, const PromptInput& input) {
  if (input.ids) {
    text::Tokens tokens;
    const int64_t size = generator.decoder->vocabulary_size;
    for (const int64_t id : *input.ids) {
      if (id < 0 || id >= size) return Invalid("{} is not one of the model's {} ids", id, size);
      tokens.push_back({static_cast<int32_t>(id)});
    }
    return tokens;
  }
  RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<const text::Tokenizer> tokenizer,
                           generator.tokenizer);
  if (input.messages) {
    if (!generator.chat.ok())
      return Invalid("the model cannot chat: {}", MessageOf(generator.chat.status()));
    return generator.chat->Encode(*tokenizer, *input.messages);
  }
  RAGTIME_ASSIGN_OR_RETURN(const text::Tokens tokens,
                           Within("the prompt", tokenizer->Encode(input.text.value_or(""))));
  return tokenizer->Join(tokens, nullptr);
}

absl::StatusOr<Item> SourceFor(const Generator& generator, const PromptInput& input,
                               int64_t& counted_tokens) {
  std::vector<std::vector<Tensor>> sequences;
  if (input.features) {
    sequences = {{*input.features}};
  } else {
    RAGTIME_ASSIGN_OR_RETURN(const text::Tokens tokens, TokensOfInput(generator, input));
    counted_tokens = std::ssize(tokens);
    const int64_t most = generator.encoder_text->rules.max_length.value_or(INT64_MAX);
    if (tokens.empty()) return Invalid("the prompt has no tokens");
    if (counted_tokens > most)
      return Invalid("the prompt has {} tokens, but the model's encoder takes at most {}",
                     counted_tokens, most);
    sequences = generator.encoder_text->inputs.Sequences({tokens});
  }
  RAGTIME_ASSIGN_OR_RETURN(SequenceItems items,
                           ItemsFromSequences(*generator.encoder, std::move(sequences)));
  return std::move(items.items[0]);
}

absl::StatusOr<Prompt> PromptAfterEncoder(const Generator& generator, const PromptInput& input) {
  Prompt prompt = {{generator.config.decoder_start_id.value_or(0)}};
  RAGTIME_ASSIGN_OR_RETURN(prompt.source, SourceFor(generator, input, prompt.counted_tokens));
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<ValueInfo> outputs,
                           generator.encoder->InferOutputs(prompt.source));
  if (outputs[0].rank() != 3 || !outputs[0].shape[1].is_number())
    return Unsupported("the length of the encoder's output does not follow from its input's shape");
  prompt.source_length = outputs[0].shape[1].number();
  if (input.answer_start.empty()) return prompt;

  RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<const text::Tokenizer> tokenizer,
                           generator.tokenizer);
  RAGTIME_ASSIGN_OR_RETURN(const text::Tokens start,
                           Within("answer_start", tokenizer->Encode(input.answer_start)));
  for (const text::Token& token : start) prompt.tokens.push_back(token.id);
  prompt.counted_tokens += std::ssize(start);
  return prompt;
}

absl::StatusOr<Prompt> PlainPrompt(const Generator& generator, const PromptInput& input) {
  if (!input.answer_start.empty())
    return Invalid("answer_start is for a model with an encoder. End the prompt with it instead");
  RAGTIME_ASSIGN_OR_RETURN(const text::Tokens tokens, TokensOfInput(generator, input));
  Prompt prompt;
  for (const text::Token& token : tokens) prompt.tokens.push_back(token.id);
  if (tokens.empty() && generator.config.begin_id)
    prompt.tokens.push_back(*generator.config.begin_id);
  if (prompt.tokens.empty()) return Invalid("the prompt has no tokens");
  prompt.counted_tokens = std::ssize(prompt.tokens);
  return prompt;
}

}  // namespace

int64_t PromptInput::text_bytes() const {
  constexpr int64_t kAroundMessage = 64;
  int64_t bytes = std::ssize(answer_start) + (text ? std::ssize(*text) : 0);
  if (!messages) return bytes;
  for (const text::ChatMessage& message : *messages)
    bytes += kAroundMessage + std::ssize(message.content);
  return bytes;
}

absl::StatusOr<Prompt> MakePrompt(const Generator& generator, const PromptInput& input) {
  if (input.features.has_value() != generator.takes_features()) {
    return input.features
               ? Invalid("the model takes texts or ids, and no features")
               : Invalid("the model generates from features, which the RPC Generate takes");
  }
  RAGTIME_ASSIGN_OR_RETURN(Prompt prompt, generator.encoder != nullptr
                                              ? PromptAfterEncoder(generator, input)
                                              : PlainPrompt(generator, input));
  const int64_t highest = std::ranges::max(prompt.tokens),
                size = generator.decoder->vocabulary_size;
  if (highest >= size)
    return Invalid("the tokenizer gives the id {}, but the model has only {}", highest, size);
  return prompt;
}

}  // namespace ragtime
