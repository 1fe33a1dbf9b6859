#include "engine/generation/generation.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {
namespace {

// The logits of this many tokens fit in a thread's arena.
constexpr int64_t kMostScoredRows = 32;

// Adds the tokens that would repeat an n-gram of this size.
void BanRepeats(absl::Span<const int32_t> tokens, size_t size, TokenIds& banned) {
  if (size == 0 || tokens.size() < size) return;
  const absl::Span<const int32_t> start = tokens.last(size - 1);
  for (size_t first = 0; first + size <= tokens.size(); ++first) {
    if (tokens.subspan(first, size - 1) == start) banned.push_back(tokens[first + size - 1]);
  }
}

Request RequestFor(std::shared_ptr<const Model> model, Item item, size_t outputs) {
  Request request = {.model = std::move(model), .items = {std::move(item)}};
  for (int i = 0; i < outputs; ++i) request.outputs.push_back({i});
  return request;
}

}  // namespace

Generation::Generation(std::shared_ptr<const Generator> generator,
                       std::shared_ptr<const Prompt> prompt, GenerationOptions options)
    : Context(*generator->decoder),
      generator_(std::move(generator)),
      prompt_(std::move(prompt)),
      options_(std::move(options)),
      stage_(generator_->encoder != nullptr ? Stage::kEncoder : Stage::kSteps),
      tokens_(prompt_->tokens) {}

// After an encoder, the keys and values depend on more than the tokens.
bool Generation::may_give_pages() const {
  return generator_->decoder->can_be_cut() && generator_->encoder == nullptr;
}

absl::StatusOr<Request> Generation::NextRequest() {
  if (stage_ == Stage::kEncoder) return RequestFor(generator_->encoder, prompt_->source, 1);
  const Decoder& decoder = *generator_->decoder;
  const std::shared_ptr<const Model>& model =
      stage_ == Stage::kCross ? decoder.cross : decoder.step;
  Item item = CrossItem();
  if (stage_ == Stage::kSteps) {
    const bool scores_in_parts = owes_scores() && decoder.can_be_cut();
    const int64_t left = std::ssize(tokens_) - past;
    step_tokens_ = std::min({left, decoder.chunk_tokens, scores_in_parts ? kMostScoredRows : left});
    const int64_t first_wanted = (owes_scores() ? scored_ : std::ssize(tokens_)) - 1;
    const int64_t wanted = std::clamp<int64_t>(past + step_tokens_ - first_wanted, 0, step_tokens_);
    row_scores_.assign(wanted, {});
    RAGTIME_ASSIGN_OR_RETURN(
        item, StepItem(absl::MakeConstSpan(tokens_).subspan(past, step_tokens_), wanted));
  }
  Request request = RequestFor(model, std::move(item), model->signature().outputs.size());
  request.decoding = shared_from_this();
  return request;
}

Position Generation::NextPosition() const {
  const GenerationConfig& config = generator_->config;
  const int64_t length = std::ssize(tokens_);
  Position position = {tokens_, std::ssize(prompt_->tokens), config.suppressed};
  if (const auto forced = config.forced.find(length); forced != config.forced.end())
    position.forced = &forced->second;
  const auto ban = [&](const TokenIds& ids) {
    position.banned.insert(position.banned.end(), ids.begin(), ids.end());
  };
  const int64_t after_forced = config.forced.empty() ? 0 : config.forced.rbegin()->first + 1;
  if (length == std::max(position.prompt_length, after_forced)) ban(config.suppressed_at_start);
  if (generated() < std::max(options_.min_tokens, config.min_new_tokens) ||
      length < config.min_length)
    ban(options_.end_ids);
  BanRepeats(tokens_, config.no_repeat_ngram_size, position.banned);
  return position;
}

int32_t Generation::ReadLogits(int64_t row, const float* logits, int64_t count, float* scratch) {
  const Logits all = {generator_->decoder->step->plan().target().isa,
                      {logits, static_cast<size_t>(count)},
                      scratch};
  const int64_t next = past + step_tokens_ - std::ssize(row_scores_) + row + 1;
  const int32_t id = next < std::ssize(tokens_)
                         ? tokens_[next]
                         : ChooseToken(all, options_.sampling, NextPosition());
  if (options_.top_logprobs && id != kNoToken)
    row_scores_[row] = ScoreTokens(all, id, *options_.top_logprobs);
  return id;
}

absl::StatusOr<Generation::Progress> Generation::TakeResults(const Results& results) {
  std::vector<Tensor> outputs;
  for (const std::vector<Tensor>& result : results) outputs.push_back(result[0]);
  Progress progress;
  if (stage_ != Stage::kSteps) {
    const bool is_encoder = stage_ == Stage::kEncoder;
    RAGTIME_RETURN_IF_ERROR(is_encoder ? TakeEncoderStates(outputs[0]) : TakeCrossOutputs(outputs));
    stage_ = is_encoder && generator_->decoder->cross != nullptr ? Stage::kCross : Stage::kSteps;
    return progress;
  }

  RAGTIME_RETURN_IF_ERROR(TakeStepOutputs(step_tokens_, outputs));
  for (int64_t row = 0; row < std::ssize(row_scores_); ++row) {
    ScoredToken token = {outputs[0].data<int32_t>()[row], std::move(row_scores_[row])};
    if (owes_scores()) {
      progress.prompt.push_back(std::move(token));
      ++scored_;
    } else if (generated() < options_.max_tokens) {
      if (token.id == kNoToken)
        return Invalid(
            "no token can follow the first {}: the logits are not numbers, or all tokens are ruled "
            "out",
            past);
      has_ended_ = std::ranges::count(options_.end_ids, token.id) > 0;
      tokens_.push_back(token.id);
      progress.token = std::move(token);
    }
  }
  return progress;
}

void Generation::Forget() {
  Clear();
  if (generator_->encoder != nullptr) stage_ = Stage::kEncoder;
}

}  // namespace ragtime
