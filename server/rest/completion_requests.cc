#include "server/rest/completion_requests.h"

#include "absl/strings/numbers.h"
#include "base/status.h"

namespace ragtime {
namespace {

constexpr int64_t kUsualCompletionTokens = 16;  // As OpenAI's API has it.

void NotBuilt(JsonValue value) { value.Fail("is not supported", absl::StatusCode::kUnimplemented); }

bool IsEmpty(JsonValue value) {
  bool has_members = false;
  if (value.is_object())
    value.ForEachMember(
        [&](const std::string& /*key*/, JsonValue /*member*/) { has_members = true; });
  return value.is_null() || (value.is_object() && !has_members) ||
         (value.is_array() && value.size() == 0) || (value.is_string() && value.String().empty()) ||
         (value.is_bool() && !value.Bool());
}

// These fields, of OpenAI's and of other servers, would change the answer. Others are ignored.
void RefuseWhatIsNotBuilt(JsonValue body) {
  for (const char* key :
       {"audio", "chat_template", "chat_template_kwargs", "continue_final_message", "documents",
        "functions", "grammar", "guided_choice", "guided_grammar", "guided_json", "guided_regex",
        "json_schema", "reasoning_effort", "structured_outputs", "suffix", "tools",
        "use_beam_search", "verbosity", "web_search_options"}) {
    if (!IsEmpty(body[key])) NotBuilt(body[key]);
  }
  for (const char* key : {"function_call", "tool_choice"}) {
    const JsonValue choice = body[key];
    if (!choice.is_null() &&
        !(choice.is_string() && (choice.String() == "none" || choice.String() == "auto")))
      NotBuilt(choice);
  }
  if (const std::string type = body["response_format"]["type"].StringOr("text"); type != "text")
    body["response_format"].Fail("of the type " + Quoted(type) + " is not supported",
                                 absl::StatusCode::kUnimplemented);
  for (const JsonValue modality : body["modalities"]) {
    if (modality.String() != "text") NotBuilt(modality);
  }
  if (!body["add_generation_prompt"].BoolOr(true)) NotBuilt(body["add_generation_prompt"]);
  if (body["best_of"].OptionalInt(1).value_or(1) > body["n"].OptionalInt(1).value_or(1))
    NotBuilt(body["best_of"]);
}

std::optional<double> OptionalNumber(JsonValue value) {
  return value.is_null() ? std::nullopt : std::optional(value.Number());
}

GenerateRequest ReadShared(JsonValue body) {
  RefuseWhatIsNotBuilt(body);
  GenerateRequest request = {
      .choices_per_prompt = body["n"].OptionalInt(1).value_or(1),
      .max_tokens = body["max_tokens"].OptionalInt(0),
      .min_tokens = body["min_tokens"].OptionalInt(0).value_or(0),
      .sampling = {.presence_penalty = body["presence_penalty"].NumberOr(0),
                   .frequency_penalty = body["frequency_penalty"].NumberOr(0),
                   .min_p = body["min_p"].NumberOr(0)},
      .temperature = OptionalNumber(body["temperature"]),
      .top_p = OptionalNumber(body["top_p"]),
      .top_k = body["top_k"].OptionalInt(-1),
      .repetition_penalty = OptionalNumber(body["repetition_penalty"]),
      .seed = body["seed"].OptionalInt(INT64_MIN),
      .default_temperature = 1,
      .ignores_end = body["ignore_eos"].BoolOr(false),
      .needs_text = true,
      .cache_salt = body["cache_salt"].StringOr("")};
  if (request.top_k == -1) request.top_k = 0;  // This is how vLLM's users say "all".
  if (body["stop"].is_string()) {
    if (!IsEmpty(body["stop"])) request.stops = {body["stop"].String()};
  } else {
    for (const JsonValue stop : body["stop"]) request.stops.push_back(stop.String());
  }
  for (const JsonValue id : body["stop_token_ids"]) request.stop_ids.push_back(id.Int());
  body["logit_bias"].ForEachMember([&](const std::string& key, JsonValue bias) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(key, &id)) bias.Fail("must have a token's id for its key");
    request.sampling.logit_bias.emplace_back(id, bias.Number());
  });
  return request;
}

text::ChatMessage ReadMessage(JsonValue message) {
  for (const char* key : {"audio", "function_call", "tool_calls"}) {
    if (!IsEmpty(message[key])) NotBuilt(message[key]);
  }
  const JsonValue content = message["content"];
  text::ChatMessage read = {message["role"].String(), content.is_array() ? "" : content.String()};
  for (size_t i = 0; content.is_array() && i < content.size(); ++i) {
    const JsonValue part = content.At(i);
    if (part["type"].String() != "text")
      part.Fail("of the type " + Quoted(part["type"].String()) + " is not supported",
                absl::StatusCode::kUnimplemented);
    read.content += (i > 0 ? "\n" : "") + part["text"].String();
  }
  return read;
}

PromptInput ReadPrompt(JsonValue prompt) {
  if (prompt.is_string()) return {.text = prompt.String()};
  if (!prompt.is_array()) prompt.Expected("a text, a list of token ids, or a list of those");
  std::vector<int64_t> ids;
  for (const JsonValue id : prompt) ids.push_back(id.Int());
  return {.ids = std::move(ids)};
}

}  // namespace

GenerateRequest ReadChatRequest(JsonValue body) {
  GenerateRequest request = ReadShared(body);
  if (!body["max_completion_tokens"].is_null())
    request.max_tokens = body["max_completion_tokens"].Int(1);
  const std::optional<int64_t> top = body["top_logprobs"].OptionalInt(0);
  if (body["logprobs"].BoolOr(false)) {
    request.top_logprobs = top.value_or(0);
  } else if (top > 0) {
    body["top_logprobs"].Fail("needs logprobs to be true");
  }
  if (!body["messages"].is_array()) body["messages"].Expected("a list of messages");
  std::vector<text::ChatMessage>& messages = request.prompts.emplace_back().messages.emplace();
  for (const JsonValue message : body["messages"]) messages.push_back(ReadMessage(message));
  return request;
}

GenerateRequest ReadCompletionRequest(JsonValue body) {
  GenerateRequest request = ReadShared(body);
  request.default_max_tokens = kUsualCompletionTokens;
  if (!IsEmpty(body["logprobs"])) request.top_logprobs = body["logprobs"].Int(0);
  request.scores_prompt =
      body["echo"].BoolOr(false) && (request.top_logprobs || request.max_tokens == 0);
  const JsonValue prompts = body["prompt"];
  if (prompts.is_array() && prompts.size() == 0) prompts.Fail("is empty");
  if (!prompts.is_array() || prompts.size() == 0 || prompts.At(0).is_number()) {
    request.prompts = {ReadPrompt(prompts)};
  } else {
    for (const JsonValue prompt : prompts) request.prompts.push_back(ReadPrompt(prompt));
  }
  return request;
}

}  // namespace ragtime
