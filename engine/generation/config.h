#ifndef RAGTIME_ENGINE_GENERATION_CONFIG_H_
#define RAGTIME_ENGINE_GENERATION_CONFIG_H_

#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/text/model_folder.h"

namespace ragtime {

using TokenIds = std::vector<int32_t>;

// What a model's folder says about generating. It comes from generation_config.json, or else from
// config.json, and from genai_config.json. A position counts the decoder's tokens from 0.
struct GenerationConfig {
  static absl::StatusOr<GenerationConfig> Read(const text::ModelFolder& folder);

  // Fails if any id is not below `vocabulary_size`.
  absl::Status CheckIds(int64_t vocabulary_size) const;

  std::optional<int64_t> context_length;
  TokenIds end_ids;
  std::optional<int32_t> begin_id;          // A prompt of no tokens gets this one.
  std::optional<int32_t> decoder_start_id;  // The first token after an encoder.
  // The token at each of these positions is the likeliest of those given.
  std::map<int64_t, TokenIds> forced;
  TokenIds suppressed;
  TokenIds suppressed_at_start;  // For the first token that is neither sent nor forced.
  int64_t min_length = 0;        // It counts the prompt too.
  int64_t min_new_tokens = 0;
  int64_t no_repeat_ngram_size = 0;
  int64_t beams = 1;  // Ragtime has no beam search, and says so at load.

  // These are the defaults for requests. The first three are set only if the model samples.
  std::optional<double> temperature;
  std::optional<double> top_p;
  std::optional<int64_t> top_k;
  double repetition_penalty = 1;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_CONFIG_H_
