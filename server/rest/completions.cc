// OpenAI's routes for generation: /v1/completions and /v1/chat/completions.

#include <array>
#include <random>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "base/utf8.h"
#include "engine/json/writer.h"
#include "server/rest/completion_requests.h"
#include "server/rest/routes.h"
#include "server/rest/text_codec.h"

namespace ragtime {
namespace {

// A token that cannot be has this log-probability, since JSON has no infinity.
constexpr float kLowestLogprob = -9999;

std::string JsonLogprob(float logprob) {
  return JsonNumber(logprob > kLowestLogprob ? logprob : kLowestLogprob);
}

void AppendToList(std::string& list, const std::string& value) {
  list += (list.empty() ? "" : ",") + value;
}

// A reply has one object for each choice. A stream has one for each event, with only what is new.
class CompletionCodec : public JsonCodec<GenerationCodec> {
 public:
  using JsonCodec::JsonCodec;

  const std::string& model() const final { return model_; }

  absl::StatusOr<std::shared_ptr<const Servable>> FindModel(
      const Repository& repository) const final {
    return FindAbleModel(repository, model_,
                         [](const Servable& servable) { return servable.generator.ok(); });
  }

  std::string Take(const Servable& servable, const ChoiceEvent& event) final {
    const text::Tokenizer& tokenizer = **GeneratorOf(servable).tokenizer;
    answers_.resize(choices_.size());
    Answer& answer = answers_[event.choice];
    std::string events;
    if (!std::exchange(answer.has_begun, true)) {
      const std::string first = Begin(tokenizer, event.choice, answer);
      if (streams_ && !first.empty()) events = Event(servable, first);
    }
    answer.text += event.text;
    answer.finish = event.finish;
    if (request_.top_logprobs) {
      for (const ScoredToken& token : event.progress.prompt) AddScores(tokenizer, token, answer);
      if (event.progress.token && event.finish != FinishReason::kEndToken)
        AddScores(tokenizer, *event.progress.token, answer);
    }
    if (!streams_ ||
        (answer.text.empty() && answer.scores[0].empty() && event.finish == FinishReason::kNone))
      return events;
    events += Event(servable, ChoiceObject(event.choice, answer));
    answer = {.has_begun = true, .characters = answer.characters};
    return events;
  }

  absl::StatusOr<Reply> Encode(const Servable& servable, const Limits& /*limits*/,
                               Results /*results*/) const final {
    const std::string usage = fmt::format(
        R"({{"prompt_tokens":{},"completion_tokens":{},"total_tokens":{},"prompt_tokens_details":{{"cached_tokens":{}}}}})",
        usage_.prompt_tokens, usage_.generated_tokens,
        usage_.prompt_tokens + usage_.generated_tokens, usage_.cached_tokens);
    if (streams_)
      return Reply((streams_usage_ ? Event(servable, "", usage) : "") + "data: [DONE]\n\n");
    std::string choices;
    for (int64_t i = 0; i < std::ssize(answers_); ++i)
      AppendToList(choices, ChoiceObject(i, answers_[i]));
    return Reply(Object(servable, choices, usage));
  }

 protected:
  // What has not yet been sent of one choice.
  struct Answer {
    bool has_begun = false;
    std::string text;
    std::array<std::string, 4> scores;  // The lists of "logprobs", without their brackets.
    FinishReason finish = FinishReason::kNone;
    int64_t characters = 0;  // Of all its scored tokens so far.
  };

  virtual GenerateRequest ReadRequest(JsonValue body) = 0;
  virtual std::string_view IdPrefix() const = 0;
  virtual std::string_view ObjectType() const = 0;
  // Returns the choice of an event that must come first in a stream, if there is one.
  virtual std::string Begin(const text::Tokenizer& tokenizer, int64_t index,
                            Answer& answer) const = 0;
  virtual void AddScores(const text::Tokenizer& tokenizer, const ScoredToken& token,
                         Answer& answer) const = 0;
  virtual std::string TextMember(const Answer& answer) const = 0;
  virtual std::string ScoresObject(const Answer& answer) const = 0;

  bool streams_ = false;

 private:
  void Read(const JsonDocument& document, std::string_view& /*binary*/) final {
    const JsonValue body = document.root();
    model_ = ModelIn(body);
    request_ = ReadRequest(body);
    request_.priority = http_.priority;
    streams_ = body["stream"].BoolOr(false);
    streams_usage_ = body["stream_options"]["include_usage"].BoolOr(false);
    std::random_device device;
    id_ = fmt::format("{}-{:08x}{:08x}{:08x}", IdPrefix(), device(), device(), device());
  }

  std::string ChoiceObject(int64_t index, const Answer& answer) const {
    const char* finish = answer.finish == FinishReason::kNone     ? "null"
                         : answer.finish == FinishReason::kLength ? R"("length")"
                                                                  : R"("stop")";
    return fmt::format(R"({{"index":{},{},"logprobs":{},"finish_reason":{}}})", index,
                       TextMember(answer), request_.top_logprobs ? ScoresObject(answer) : "null",
                       finish);
  }

  std::string Object(const Servable& servable, const std::string& choices,
                     const std::string& usage) const {
    return fmt::format(R"({{"id":"{}","object":"{}","created":{},"model":{},"choices":[{}]{}}})",
                       id_, ObjectType(), created_, JsonString(servable.name), choices,
                       usage.empty() ? "" : R"(,"usage":)" + usage);
  }

  std::string Event(const Servable& servable, const std::string& choice,
                    const std::string& usage = "null") const {
    return "data: " + Object(servable, choice, streams_usage_ ? usage : "") + "\n\n";
  }

  std::string model_;
  std::string id_;
  const int64_t created_ = absl::ToUnixSeconds(absl::Now());
  bool streams_usage_ = false;
  std::vector<Answer> answers_;
};

class ChatCompletions final : public CompletionCodec {
 public:
  using CompletionCodec::CompletionCodec;

 private:
  GenerateRequest ReadRequest(JsonValue body) override { return ReadChatRequest(body); }
  std::string_view IdPrefix() const override { return "chatcmpl"; }
  std::string_view ObjectType() const override {
    return streams_ ? "chat.completion.chunk" : "chat.completion";
  }

  std::string Begin(const text::Tokenizer& /*tokenizer*/, int64_t index,
                    Answer& /*answer*/) const override {
    return fmt::format(
        R"({{"index":{},"delta":{{"role":"assistant","content":""}},"logprobs":null,"finish_reason":null}})",
        index);
  }

  void AddScores(const text::Tokenizer& tokenizer, const ScoredToken& token,
                 Answer& answer) const override {
    const auto members = [&](const TokenScore& score) {
      const std::string bytes = tokenizer.BytesOf(score.id);
      return fmt::format(R"("token":{},"logprob":{},"bytes":[{}])", JsonString(bytes),
                         JsonLogprob(score.logprob),
                         absl::StrJoin(std::vector<uint8_t>(bytes.begin(), bytes.end()), ","));
    };
    std::string top;
    for (const TokenScore& score : absl::MakeSpan(token.scores).subspan(1))
      AppendToList(top, "{" + members(score) + "}");
    AppendToList(answer.scores[0],
                 fmt::format(R"({{{},"top_logprobs":[{}]}})", members(token.scores[0]), top));
  }

  std::string TextMember(const Answer& answer) const override {
    if (!streams_)
      return fmt::format(R"("message":{{"role":"assistant","content":{},"refusal":null}})",
                         JsonString(answer.text));
    return answer.text.empty()
               ? R"("delta":{})"
               : fmt::format(R"("delta":{{"content":{}}})", JsonString(answer.text));
  }

  std::string ScoresObject(const Answer& answer) const override {
    return fmt::format(R"({{"content":[{}],"refusal":null}})", answer.scores[0]);
  }
};

class TextCompletions final : public CompletionCodec {
 public:
  using CompletionCodec::CompletionCodec;

 private:
  enum List { kTokens, kLogprobs, kTop, kOffsets };

  GenerateRequest ReadRequest(JsonValue body) override {
    echoes_ = body["echo"].BoolOr(false);
    return ReadCompletionRequest(body);
  }
  std::string_view IdPrefix() const override { return "cmpl"; }
  std::string_view ObjectType() const override { return "text_completion"; }

  std::string Begin(const text::Tokenizer& tokenizer, int64_t index,
                    Answer& answer) const override {
    if (!echoes_) return "";
    const PromptInput& input = request_.prompts[index / request_.choices_per_prompt];
    if (input.ids) {
      for (const int64_t id : *input.ids)
        answer.text += tokenizer.BytesOf(static_cast<int32_t>(id));
    }
    answer.text += input.text.value_or("");
    // Nothing comes before the first token, so it has no scores.
    if (request_.top_logprobs) AddScores(tokenizer, {choices_[index].prompt->tokens[0]}, answer);
    return "";
  }

  // Tokens are keys here, so those that are only a part of a character must not look alike.
  static std::string NameOf(const std::string& bytes) {
    if (IsUtf8(bytes)) return JsonString(bytes);
    std::string name = "bytes:";
    for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
    return JsonString(name);
  }

  void AddScores(const text::Tokenizer& tokenizer, const ScoredToken& token,
                 Answer& answer) const override {
    const std::string bytes = tokenizer.BytesOf(token.id);
    AppendToList(answer.scores[kTokens], NameOf(bytes));
    AppendToList(answer.scores[kOffsets], std::to_string(answer.characters));
    answer.characters +=
        std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
    AppendToList(answer.scores[kLogprobs],
                 token.scores.empty() ? "null" : JsonLogprob(token.scores[0].logprob));
    // The token itself comes last, unless it is among the likeliest.
    std::string top;
    std::set<std::string> names;
    for (size_t i = 1; i <= token.scores.size(); ++i) {
      const TokenScore& score = token.scores[i % token.scores.size()];
      const auto [name, is_new] = names.insert(NameOf(tokenizer.BytesOf(score.id)));
      if (is_new) AppendToList(top, *name + ":" + JsonLogprob(score.logprob));
    }
    AppendToList(answer.scores[kTop], token.scores.empty() ? "null" : "{" + top + "}");
  }

  std::string TextMember(const Answer& answer) const override {
    return R"("text":)" + JsonString(answer.text);
  }

  std::string ScoresObject(const Answer& answer) const override {
    return fmt::format(
        R"({{"tokens":[{}],"token_logprobs":[{}],"top_logprobs":[{}],"text_offset":[{}]}})",
        answer.scores[kTokens], answer.scores[kLogprobs], answer.scores[kTop],
        answer.scores[kOffsets]);
  }

  bool echoes_ = false;
};

}  // namespace

HttpRoutes CompletionRoutes() {
  return {InferenceRoute<ChatCompletions>("(?:/v1)?/chat/completions", HttpApi::kOpenAi),
          InferenceRoute<TextCompletions>("(?:/v1)?/completions", HttpApi::kOpenAi)};
}

}  // namespace ragtime
