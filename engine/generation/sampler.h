// Chooses a token from logits, and scores it.

#ifndef RAGTIME_ENGINE_GENERATION_SAMPLER_H_
#define RAGTIME_ENGINE_GENERATION_SAMPLER_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "engine/generation/config.h"
#include "kernels/isa.h"

namespace ragtime {

// They apply in the order in which they stand here.
struct Sampling {
  // Fails, naming the option, if one is out of its range.
  absl::Status Check(int64_t vocabulary_size) const;

  std::vector<std::pair<int64_t, double>> logit_bias;
  double repetition_penalty = 1;  // It applies to the prompt's tokens too, unlike the next two.
  double presence_penalty = 0;
  double frequency_penalty = 0;
  double temperature = 0;  // With 0, the likeliest token is taken.
  int64_t top_k = 0;       // 0 means all.
  double top_p = 1;
  double min_p = 0;
  uint64_t seed = 0;
};

struct TokenScore {
  int32_t id;
  float logprob;
};

// One position's logits. `scratch` has room for twice as many floats.
struct Logits {
  kernels::Isa isa;
  absl::Span<const float> values;
  float* scratch;
};

// What a choice depends on, besides the logits. It depends on nothing else, such as the choices
// before it or the other requests.
struct Position {
  absl::Span<const int32_t> tokens;  // All those before it.
  int64_t prompt_length;
  TokenIds banned;
  const TokenIds* forced = nullptr;  // If it is not null, the likeliest of these is taken.
};

inline constexpr int32_t kNoToken = -1;

// Returns kNoToken if a logit is NaN or infinitely large, or if no token is possible.
int32_t ChooseToken(const Logits& logits, const Sampling& sampling, const Position& position);

// Returns the score of `id`, and then those of the `top` likeliest tokens, best first. They are the
// model's own, before any option of Sampling.
std::vector<TokenScore> ScoreTokens(const Logits& logits, int32_t id, int64_t top);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_SAMPLER_H_
