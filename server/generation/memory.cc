#include "server/generation/memory.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "base/busy.h"

namespace ragtime {
namespace {

constexpr int64_t kTokensAhead = 256;

// These bound what a token adds to a reply, in JSON and with its bookkeeping.
constexpr int64_t kReplyBytesPerToken = 512;
constexpr int64_t kReplyBytesPerScore = 192;

}  // namespace

ChoiceMemory::ChoiceMemory(MemoryPool& pool, PrefixCache& prefix_cache, const Decoder& decoder,
                           const ChoiceSpec& spec, const GenerationMetrics& metrics)
    : pool_(pool),
      prefix_cache_(prefix_cache),
      decoder_(decoder),
      spec_(spec),
      metrics_(metrics),
      reservation_(std::make_shared<MemoryPool::Reservation>(pool)) {}

// An eighth is left for the request's message, and for the tensors of its steps.
int64_t ChoiceMemory::MostTokens() const {
  const int64_t most_bytes = pool_.MostForOneRequest() / 8 * 7;
  int64_t fits = 0;
  for (int64_t step = int64_t{1} << 30; step > 0; step /= 2) {
    if (fits + step <= decoder_.context_length && BytesFor(fits + step) <= most_bytes) fits += step;
  }
  return fits;
}

// A decoder that could not compute its cache again with the same bits reserves all at once.
int64_t ChoiceMemory::TokensToReserve(int64_t tokens) const {
  const int64_t all = std::ssize(spec_.prompt->tokens) + spec_.options.max_tokens;
  return decoder_.can_be_cut() ? std::min(tokens + kTokensAhead, all) : all;
}

int64_t ChoiceMemory::ReplyBytes(int64_t tokens) const {
  const GenerationOptions& options = spec_.options;
  const int64_t unsent = options.scores_prompt ? 0 : std::ssize(spec_.prompt->tokens);
  const int64_t scores = options.top_logprobs ? 1 + *options.top_logprobs : 0;
  return std::max<int64_t>(tokens - unsent, 0) *
         (kReplyBytesPerToken + scores * kReplyBytesPerScore);
}

// The bytes count as tensors and not as a need, so that a long answer takes no room in the queue.
absl::Status ChoiceMemory::Hold(int64_t tokens) {
  RAGTIME_RETURN_IF_ERROR(reservation_->AddTensors(BytesFor(tokens) - bytes_));
  tokens_ = tokens;
  bytes_ = BytesFor(tokens);
  metrics_.cache_bytes.Increment(
      static_cast<double>(CacheBytes(tokens) - std::exchange(cache_bytes_, CacheBytes(tokens))));
  return absl::OkStatus();
}

bool ChoiceMemory::TryToHold(int64_t tokens) {
  if (tokens <= tokens_) return true;
  if (tokens_ == 0) return false;  // A choice that holds no cache takes its turn.
  const int64_t ahead = TokensToReserve(tokens);
  return Hold(ahead).ok() || (prefix_cache_.Shed(BytesFor(ahead) - bytes_) && Hold(ahead).ok());
}

void ChoiceMemory::Await(int64_t tokens, int64_t spare,
                         std::function<void(const absl::Status&)> then) {
  const int64_t ahead = TokensToReserve(tokens);
  metrics_.waiting.Increment();
  const auto decided = [=, this, since = absl::Now(),
                        then = std::move(then)](absl::Status outcome) {
    metrics_.waiting.Decrement();
    // The pool gives up on whoever has been first in line for long, but answers may take longer.
    if (IsBusy(outcome) && absl::Now() - since >= pool_.options().patience)
      return Await(tokens, spare, then);
    if (outcome.ok()) outcome = Hold(ahead);
    if (spare == 0) reservation_->Try({}).IgnoreError();  // Shrinking never fails.
    then(outcome);
  };
  reservation_->Await({.tensors = BytesFor(ahead)}, spare, MemoryPool::Reservation::IfBusy::kWait,
                      decided);
}

void ChoiceMemory::ReleaseCache(int64_t tokens) {
  if (tokens_ == 0) return;
  const int64_t kept = ReplyBytes(std::min(tokens, tokens_));
  reservation_->Try({}).IgnoreError();
  reservation_->RemoveTensors(std::exchange(bytes_, kept) - kept);
  metrics_.cache_bytes.Decrement(static_cast<double>(std::exchange(cache_bytes_, 0)));
  tokens_ = 0;
}

}  // namespace ragtime
