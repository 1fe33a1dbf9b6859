#include "server/api/generate.h"

#include "base/status.h"
#include "server/api/predict_inputs.h"

namespace ragtime {
namespace {

template <typename T>
std::optional<T> Given(bool is_given, T value) {
  return is_given ? std::optional(value) : std::nullopt;
}

void EncodeToken(const Generator& generator, const ScoredToken& token, v1::Token& to) {
  const auto bytes_of = [&](int32_t id) {
    return generator.tokenizer.ok() ? (*generator.tokenizer)->BytesOf(id) : "";
  };
  to.set_id(token.id);
  if (token.scores.empty()) return;
  to.set_logprob(token.scores[0].logprob);
  to.set_piece(bytes_of(token.id));
  for (const auto& [id, logprob] : absl::MakeSpan(token.scores).subspan(1)) {
    v1::Token& other = *to.add_top();
    other.set_id(id);
    other.set_logprob(logprob);
    other.set_piece(bytes_of(id));
  }
}

}  // namespace

absl::Status GenerateCodec::Parse(WireMessage wire) {
  RAGTIME_RETURN_IF_ERROR(Codec::Parse(std::move(wire)));
  const v1::GenerateRequest& given = message_;
  request_ = {
      .max_tokens = Given<int64_t>(given.has_max_tokens(), given.max_tokens()),
      .min_tokens = given.min_tokens(),
      .sampling = {.presence_penalty = given.presence_penalty(),
                   .frequency_penalty = given.frequency_penalty(),
                   .min_p = given.min_p()},
      .temperature = Given(given.has_temperature(), given.temperature()),
      .top_p = Given(given.has_top_p(), given.top_p()),
      .top_k = Given<int64_t>(given.has_top_k(), given.top_k()),
      .repetition_penalty = Given(given.has_repetition_penalty(), given.repetition_penalty()),
      .seed = Given(given.has_seed(), given.seed()),
      .stops = {given.stop().begin(), given.stop().end()},
      .stop_ids = {given.stop_ids().begin(), given.stop_ids().end()},
      .ignores_end = given.ignore_eos(),
      .top_logprobs =
          Given<int64_t>(given.has_logprobs() || given.score_prompt(), given.logprobs()),
      .scores_prompt = given.score_prompt(),
      .cache_salt = given.cache_salt(),
      .priority = given.priority()};
  for (const v1::LogitBias& each : given.logit_bias())
    request_.sampling.logit_bias.emplace_back(each.id(), each.bias());
  return ReadPrompt();
}

absl::Status GenerateCodec::ReadPrompt() {
  const std::array given = {message_.has_text(), !message_.ids().empty(),
                            !message_.messages().empty(), message_.has_features()};
  if (std::ranges::count(given, true) != 1)
    return Invalid("the request must have exactly one of text, ids, messages and features");
  PromptInput& prompt = request_.prompts.emplace_back();
  prompt.answer_start = std::move(*message_.mutable_answer_start());
  if (message_.has_text()) prompt.text = std::move(*message_.mutable_text());
  if (!message_.ids().empty()) prompt.ids.emplace(message_.ids().begin(), message_.ids().end());
  if (message_.messages().empty()) return absl::OkStatus();
  prompt.messages.emplace();
  for (v1::ChatMessage& each : *message_.mutable_messages())
    prompt.messages->push_back({each.role(), std::move(*each.mutable_content())});
  return absl::OkStatus();
}

absl::StatusOr<Request> GenerateCodec::Decode(const Servable& servable, const Limits& limits) {
  if (message_.has_features()) {
    if (message_.features().has_sparse()) return Invalid("features must not be sparse");
    const TensorSpec& spec = servable.model->signature().inputs[0];
    const std::string datatype =
        GeneratorOf(servable).takes_features() ? std::string(DTypeName(spec.dtype)) : "FP32";
    RAGTIME_ASSIGN_OR_RETURN(
        request_.prompts[0].features,
        Within("features", DecodeValues(spec, datatype, *message_.mutable_features())));
  }
  return GenerationCodec::Decode(servable, limits);
}

std::string GenerateCodec::Take(const Servable& servable, const ChoiceEvent& event) {
  v1::GenerateResponse reply;
  for (const ScoredToken& token : event.progress.prompt)
    EncodeToken(GeneratorOf(servable), token, *reply.add_prompt_tokens());
  if (event.progress.token)
    EncodeToken(GeneratorOf(servable), *event.progress.token, *reply.add_tokens());
  reply.set_text(event.text);
  if (event.finish == FinishReason::kNone) return reply.SerializeAsString();
  reply.set_finish_reason(event.finish == FinishReason::kLength ? "length" : "stop");
  last_ = std::move(reply);
  return "";
}

absl::StatusOr<Reply> GenerateCodec::Encode(const Servable& servable, const Limits& /*limits*/,
                                            Results /*results*/) const {
  v1::GenerateResponse reply = last_;
  reply.set_model(servable.name);
  reply.set_version(servable.version);
  v1::Usage& usage = *reply.mutable_usage();
  usage.set_prompt_tokens(usage_.prompt_tokens);
  usage.set_cached_tokens(usage_.cached_tokens);
  usage.set_generated_tokens(usage_.generated_tokens);
  return Reply(reply.SerializeAsString());
}

}  // namespace ragtime
