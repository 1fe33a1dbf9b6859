#ifndef RAGTIME_ENGINE_GENERATION_GENERATION_H_
#define RAGTIME_ENGINE_GENERATION_GENERATION_H_

#include <memory>
#include <optional>
#include <vector>

#include "engine/decoder/context.h"
#include "engine/generation/generator.h"
#include "engine/generation/prefix_cache.h"
#include "engine/generation/sampler.h"
#include "engine/scheduler/job.h"

namespace ragtime {

struct Prompt {
  TokenIds tokens;             // The decoder's. There is at least one.
  Item source;                 // The encoder's inputs, if there is an encoder.
  int64_t source_length = 0;   // That of the encoder's output.
  int64_t counted_tokens = 0;  // What a reply's usage says.
};

struct GenerationOptions {
  Sampling sampling;
  int64_t max_tokens = 0;  // With the prompt, they must fit the context.
  int64_t min_tokens = 0;
  TokenIds end_ids;
  // If it is set, each token is scored, with this many of the likeliest beside it.
  std::optional<int64_t> top_logprobs;
  bool scores_prompt = false;
};

struct ScoredToken {
  int32_t id;
  std::vector<TokenScore> scores;  // They are empty, or as ScoreTokens returns them.
};

// One sequence, from its prompt to its last token. It gives the scheduler one request after
// another, and takes their results. Only one thread may use it at a time, and none while a request
// runs.
class Generation final : public Context, public std::enable_shared_from_this<Generation> {
 public:
  Generation(std::shared_ptr<const Generator> generator, std::shared_ptr<const Prompt> prompt,
             GenerationOptions options);

  const TokenIds& tokens() const { return tokens_; }
  int64_t generated() const { return std::ssize(tokens_) - std::ssize(prompt_->tokens); }
  bool has_ended() const { return has_ended_; }  // With one of its end ids.
  bool is_done() const {
    return has_ended_ || (generated() == options_.max_tokens && !owes_scores());
  }

  // Whether it may take pages from a prefix cache now, and whether it may ever give any.
  bool may_take_pages() const { return may_give_pages() && !owes_scores(); }
  bool may_give_pages() const;
  // Whether the next request only gets one more token.
  bool is_answering() const { return stage_ == Stage::kSteps && past + 1 == std::ssize(tokens_); }

  absl::StatusOr<Request> NextRequest();

  struct Progress {
    std::vector<ScoredToken> prompt;  // The prompt's tokens that the step has scored.
    std::optional<ScoredToken> token;
  };
  absl::StatusOr<Progress> TakeResults(const Results& results);

  // Frees its memory. The next requests compute it all again, and get the same bits.
  void Forget();

 private:
  enum class Stage { kEncoder, kCross, kSteps };

  bool owes_scores() const {
    return options_.scores_prompt && scored_ < std::ssize(prompt_->tokens);
  }
  Position NextPosition() const;
  int32_t ReadLogits(int64_t row, const float* logits, int64_t count, float* scratch) override;

  const std::shared_ptr<const Generator> generator_;
  const std::shared_ptr<const Prompt> prompt_;
  const GenerationOptions options_;
  Stage stage_;
  TokenIds tokens_;
  int64_t scored_ = 1;  // The prompt's first tokens that need no more scores. The first has none.
  bool has_ended_ = false;

  // These are about the step that is under way.
  int64_t step_tokens_ = 0;
  std::vector<std::vector<TokenScore>> row_scores_;  // For each row of logits.
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_GENERATION_GENERATION_H_
