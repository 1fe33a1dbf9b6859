#include "server/generation/call.h"

namespace ragtime {

// Once the last choice has started, the call may end at any time, and its codec with it.
void GenerationCall::Start(ServerState& state) {
  std::vector<std::shared_ptr<Choice>> choices;
  for (const ChoiceSpec& spec : codec_.choices())
    choices.push_back(
        std::make_shared<Choice>(state, shared_from_this(), std::ssize(choices), spec));
  {
    const absl::MutexLock lock(&mutex_);
    unfinished_ = std::ssize(choices);
    memories_.resize(choices.size());
  }
  for (const std::shared_ptr<Choice>& choice : choices) {
    absl::ReleasableMutexLock lock(&mutex_);
    started_.push_back(choice);
    const absl::Status status = status_;
    lock.Release();
    if (!status.ok()) choice->Cancel(status);
    choice->Start();
  }
}

void GenerationCall::Cancel(const absl::Status& reason) {
  absl::ReleasableMutexLock lock(&mutex_);
  if (!status_.ok()) return;
  status_ = reason;
  const std::vector<std::weak_ptr<Choice>> started = started_;
  lock.Release();
  for (const std::weak_ptr<Choice>& weak : started) {
    if (const std::shared_ptr<Choice> choice = weak.lock()) choice->Cancel(reason);
  }
}

void GenerationCall::OnEvent(const ChoiceEvent& event, const std::shared_ptr<const void>& memory) {
  const absl::MutexLock lock(&mutex_);
  if (!status_.ok()) return;
  memories_[event.choice] = memory;
  Reply part(codec_.Take(*setting_.servable, event));
  if (part.size() == 0) return;
  part.Keep(memory);
  sink_->Stream(std::move(part));
}

void GenerationCall::OnChoiceEnd(const absl::Status& status, int64_t index, int64_t cached_tokens,
                                 int64_t generated_tokens) {
  if (!status.ok()) Cancel(status);
  absl::ReleasableMutexLock lock(&mutex_);
  // A prompt is counted once, however many choices it has.
  if (index % codec_.request().choices_per_prompt == 0)
    codec_.usage().cached_tokens += cached_tokens;
  codec_.usage().generated_tokens += generated_tokens;
  if (--unfinished_ > 0) return;
  const Done done = std::exchange(done_, nullptr);
  const absl::Status outcome = status_;
  auto memory = std::make_shared<const std::vector<std::shared_ptr<const void>>>(
      std::exchange(memories_, {}));
  lock.Release();
  done(outcome, std::move(memory));
}

}  // namespace ragtime
