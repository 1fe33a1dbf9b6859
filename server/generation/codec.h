#ifndef RAGTIME_SERVER_GENERATION_CODEC_H_
#define RAGTIME_SERVER_GENERATION_CODEC_H_

#include <optional>
#include <string>
#include <vector>

#include "engine/generation/prompts.h"
#include "server/core/codec.h"

namespace ragtime {

// What a request for generation asks, in any protocol. Where an option is not given, the model's
// folder decides.
struct GenerateRequest {
  std::vector<PromptInput> prompts;
  int64_t choices_per_prompt = 1;
  std::optional<int64_t> max_tokens;
  int64_t default_max_tokens = INT64_MAX;  // It is cut to what the context and the memory allow.
  int64_t min_tokens = 0;

  Sampling sampling;  // The next five take the place of its own.
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int64_t> top_k;
  std::optional<double> repetition_penalty;
  std::optional<uint64_t> seed;
  double default_temperature = 0;  // It is for a model that has none.

  std::vector<std::string> stops;
  std::vector<int64_t> stop_ids;
  bool ignores_end = false;
  std::optional<int64_t> top_logprobs;
  bool scores_prompt = false;
  bool needs_text = false;
  std::string cache_salt;
  uint64_t priority = 0;
};

// One of the sequences that a request generates.
struct ChoiceSpec {
  std::shared_ptr<const Prompt> prompt;
  GenerationOptions options;
  bool has_own_limit;   // Whether the request gave max_tokens.
  bool continues_text;  // Whether its text goes on from the prompt's.
};

enum class FinishReason { kNone, kEndToken, kStopText, kLength };

// What one step has added to one choice.
struct ChoiceEvent {
  int64_t choice;
  Generation::Progress progress;
  std::string text;
  FinishReason finish = FinishReason::kNone;
};

struct Usage {
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;  // Those of the prompts that the prefix cache had.
  int64_t generated_tokens = 0;
};

// The base of the codecs that generate. Decode makes the choices, a GenerationCall runs them and
// hands their events to Take, and Encode then gives the reply's last part.
class GenerationCodec : public Codec {
 public:
  GenerationCodec* generation() final { return this; }
  // Returns the bytes of the texts that Decode will tokenize.
  int64_t CountTextBytes() const;
  absl::StatusOr<Request> Decode(const Servable& servable, const Limits& limits) override;

  const GenerateRequest& request() const { return request_; }
  const std::vector<ChoiceSpec>& choices() const { return choices_; }

  // Returns what to send now, which may be nothing. Only one thread calls it at a time.
  virtual std::string Take(const Servable& servable, const ChoiceEvent& event) = 0;
  Usage& usage() { return usage_; }

 protected:
  GenerateRequest request_;
  std::vector<ChoiceSpec> choices_;
  Usage usage_;
};

// The servable must generate.
inline const Generator& GeneratorOf(const Servable& servable) { return **servable.generator; }

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GENERATION_CODEC_H_
