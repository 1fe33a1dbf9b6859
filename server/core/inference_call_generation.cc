// The stages of an InferenceCall that only a request for generation has.

#include "base/status.h"
#include "engine/text/batch_tokenizer.h"
#include "server/core/inference_call.h"
#include "server/core/parsing.h"
#include "server/generation/call.h"

namespace ragtime {

absl::Status InferenceCall::ReserveForPrompts() {
  RAGTIME_RETURN_IF_ERROR(servable_->generator.status());
  RAGTIME_RETURN_IF_ERROR(ticket_->Admit(servable_.get(), decoded_bytes_));
  constexpr int64_t kBytesPerPromptToken = 16;
  // A byte of text becomes at most about one token. The prompts are tokenized one after another.
  const int64_t text_bytes = codec_->generation()->CountTextBytes();
  const int64_t scratch_bytes =
      std::min(text_bytes, text::Tokenizer::kMaxTextBytes) * text::Tokenizer::kScratchPerByte;
  decoded_bytes_ += message_bytes_ + kBytesPerPromptToken * text_bytes;
  RAGTIME_RETURN_IF_ERROR(CheckParsedSize(decoded_bytes_, state_.limits.request_memory));
  MoveIfTextIsLong(text_bytes);
  ReserveFor(&InferenceCall::Generate, {decoded_bytes_ + scratch_bytes});
  return absl::OkStatus();
}

absl::Status InferenceCall::Generate() {
  GenerationCodec& codec = *codec_->generation();
  RAGTIME_RETURN_IF_ERROR(codec.Decode(*servable_, state_.limits).status());
  report_.items = std::ssize(codec.choices());
  report_.decoding = Clock::now() - start_;
  memory_->Try({decoded_bytes_}).IgnoreError();  // Shrinking never fails.
  memory_->Park(true);                           // The choices must not wait for this memory.

  Queueing queueing = servable_->config.QueueingFor(codec.request().priority, 0);
  queueing.deadline = caller_.deadline;
  const auto generation = std::make_shared<GenerationCall>(
      ChoiceSetting{servable_, model_metrics_, codec.request().stops, codec.request().cache_salt,
                    queueing, start_},
      codec, sink_, std::bind_front(&InferenceCall::OnGenerated, shared_from_this()));
  absl::ReleasableMutexLock lock(&mutex_);
  generation_ = generation;
  const absl::Status cancelled = cancelled_;
  lock.Release();
  RAGTIME_RETURN_IF_ERROR(cancelled);
  generation->Start(state_);
  return absl::OkStatus();
}

void InferenceCall::OnGenerated(const absl::Status& status, std::shared_ptr<const void> memory) {
  memory_->Park(false);
  if (!status.ok()) return Fail(status);
  report_.computing = Clock::now() - start_ - report_.decoding;
  generated_memory_ = std::move(memory);
  RunHere(&InferenceCall::Encode);
}

}  // namespace ragtime
