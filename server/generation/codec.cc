#include "server/generation/codec.h"

#include <algorithm>
#include <random>

#include "base/status.h"
#include "base/utf8.h"

namespace ragtime {
namespace {

constexpr int64_t kMostChoices = 128;
constexpr int64_t kMostTopLogprobs = 20;
constexpr size_t kMostStops = 16;
constexpr size_t kMostStopIds = 1024;
constexpr size_t kMostShortTextBytes = 256;  // Of a stop, or of a salt.

absl::Status CheckLimits(const GenerateRequest& request) {
  const int64_t prompts = std::ssize(request.prompts), each = request.choices_per_prompt;
  if (each < 1 || each > kMostChoices || prompts * each > kMostChoices)
    return Invalid("it asks for {} choices of {} prompts, but may have from 1 to {} in all", each,
                   prompts, kMostChoices);
  if (const int64_t top = request.top_logprobs.value_or(0); top < 0 || top > kMostTopLogprobs)
    return Invalid("it asks for the {} likeliest tokens, but may have from 0 to {}", top,
                   kMostTopLogprobs);
  if (request.stops.size() > kMostStops || request.stop_ids.size() > kMostStopIds)
    return Invalid("it may have up to {} stop texts and {} stop ids", kMostStops, kMostStopIds);
  for (const std::string& stop : request.stops) {
    if (stop.empty() || stop.size() > kMostShortTextBytes || !IsUtf8(stop))
      return Invalid("the stop {} must be from 1 to {} bytes of UTF-8", Quoted(stop),
                     kMostShortTextBytes);
  }
  if (request.cache_salt.size() > kMostShortTextBytes)
    return Invalid("cache_salt has more than {} bytes", kMostShortTextBytes);
  if (request.min_tokens < 0 || request.max_tokens.value_or(1) < (request.scores_prompt ? 0 : 1))
    return Invalid("max_tokens must be at least 1, and min_tokens at least 0");
  return absl::OkStatus();
}

uint64_t RandomSeed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

absl::StatusOr<GenerationOptions> OptionsFor(const GenerateRequest& request,
                                             const Generator& generator) {
  const GenerationConfig& config = generator.config;
  const int64_t vocabulary_size = generator.decoder->vocabulary_size;
  GenerationOptions options = {.sampling = request.sampling,
                               .min_tokens = request.min_tokens,
                               .end_ids = request.ignores_end ? TokenIds() : config.end_ids,
                               .top_logprobs = request.top_logprobs,
                               .scores_prompt = request.scores_prompt};
  Sampling& sampling = options.sampling;
  sampling.temperature =
      request.temperature.value_or(config.temperature.value_or(request.default_temperature));
  sampling.top_p = request.top_p.value_or(config.top_p.value_or(1));
  sampling.top_k = request.top_k.value_or(config.top_k.value_or(0));
  sampling.repetition_penalty = request.repetition_penalty.value_or(config.repetition_penalty);
  sampling.seed = request.seed ? *request.seed : sampling.temperature > 0 ? RandomSeed() : 0;
  RAGTIME_RETURN_IF_ERROR(sampling.Check(vocabulary_size));
  for (const int64_t id : request.stop_ids) {
    if (id < 0 || id >= vocabulary_size)
      return Invalid("the stop id {} is not one of the model's {}", id, vocabulary_size);
    options.end_ids.push_back(static_cast<int32_t>(id));
  }
  return options;
}

absl::StatusOr<int64_t> MaxTokensFor(const GenerateRequest& request, int64_t length,
                                     int64_t context) {
  const int64_t room = context - length;
  if (room < std::min<int64_t>(request.max_tokens.value_or(1), 1))
    return Invalid("the prompt has {} tokens, which leaves no room in the model's context of {}",
                   length, context);
  if (request.max_tokens <= room)
    return request.max_tokens.value_or(std::min(room, request.default_max_tokens));
  return Invalid("the prompt's {} tokens and max_tokens of {} do not fit the model's context of {}",
                 length, *request.max_tokens, context);
}

}  // namespace

int64_t GenerationCodec::CountTextBytes() const {
  int64_t bytes = 0;
  for (const PromptInput& prompt : request_.prompts) bytes += prompt.text_bytes();
  return bytes;
}

absl::StatusOr<Request> GenerationCodec::Decode(const Servable& servable,
                                                const Limits& /*limits*/) {
  const Generator& generator = GeneratorOf(servable);
  RAGTIME_RETURN_IF_ERROR(CheckLimits(request_));
  if (request_.needs_text || !request_.stops.empty())
    RAGTIME_RETURN_IF_ERROR(generator.tokenizer.status());
  if (request_.scores_prompt && generator.encoder != nullptr)
    return Unsupported("the prompt goes to the model's encoder, and so has no log-probabilities");
  RAGTIME_ASSIGN_OR_RETURN(GenerationOptions options, OptionsFor(request_, generator));
  const uint64_t seed = options.sampling.seed;
  for (const PromptInput& input : request_.prompts) {
    const std::string name = request_.prompts.size() > 1
                                 ? fmt::format("prompt {}", &input - request_.prompts.data())
                                 : "";
    RAGTIME_ASSIGN_OR_RETURN(Prompt made, Within(name, MakePrompt(generator, input)));
    const auto prompt = std::make_shared<const Prompt>(std::move(made));
    RAGTIME_ASSIGN_OR_RETURN(options.max_tokens,
                             Within(name, MaxTokensFor(request_, std::ssize(prompt->tokens),
                                                       generator.decoder->context_length)));
    usage_.prompt_tokens += prompt->counted_tokens;
    // A prompt's first choice is what it would get alone.
    for (int64_t i = 0; i < request_.choices_per_prompt; ++i) {
      options.sampling.seed = seed + i;
      choices_.push_back({prompt, options, request_.max_tokens.has_value(), !input.messages});
    }
  }
  return Request();
}

}  // namespace ragtime
