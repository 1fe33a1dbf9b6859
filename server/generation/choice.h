#ifndef RAGTIME_SERVER_GENERATION_CHOICE_H_
#define RAGTIME_SERVER_GENERATION_CHOICE_H_

#include <memory>
#include <optional>

#include "absl/synchronization/mutex.h"
#include "engine/generation/text_stream.h"
#include "server/generation/memory.h"
#include "server/server_state.h"

namespace ragtime {

// What the choices of one request share.
struct ChoiceSetting {
  std::shared_ptr<const Servable> servable;
  std::shared_ptr<ModelMetrics> metrics;
  std::vector<std::string> stops;
  std::string cache_salt;
  Queueing queueing;
  Clock::time_point start;  // When the request's message arrived.
};

class GenerationCall;

// Takes one Generation through the scheduler, a step at a time. Each step's end submits the next,
// so no thread ever waits for a choice. It keeps itself alive until it has ended.
class Choice : public std::enable_shared_from_this<Choice> {
 public:
  Choice(ServerState& state, std::shared_ptr<GenerationCall> owner, int64_t index, ChoiceSpec spec);

  void Start();
  // Any thread may call this, at any time.
  void Cancel(const absl::Status& reason);

 private:
  absl::Status FitLengthToMemory();
  // Starts whatever comes next: a wait for memory, one for another's pages, or a step.
  void Continue();
  void AwaitMemory(int64_t spare);
  // Returns false if another generation is computing the next page, and will call Continue.
  bool TakeCachedPages();
  absl::Status Submit();
  void OnResults(const absl::StatusOr<Results>& results);
  absl::Status Report(Generation::Progress progress);
  void CountToken();
  void End(const absl::Status& status);

  bool StopWaitingForPages();
  int64_t length() const { return std::ssize(generation_->tokens()); }

  ServerState& state_;
  const std::shared_ptr<GenerationCall> owner_;
  const ChoiceSetting& setting_;
  const int64_t index_;
  const Generator& generator_;
  const GenerationMetrics& metrics_;
  const PrefixCache::Scope scope_;

  // Only one thread goes on with a choice at a time, so these need no lock.
  ChoiceSpec spec_;
  ChoiceMemory memory_;
  std::shared_ptr<Generation> generation_;
  std::optional<TextStream> text_;
  std::shared_ptr<PrefixCache::Claim> claim_;
  std::shared_ptr<TensorBudget> tensor_budget_;  // It is that of the present step.
  bool runs_alone_ = false;
  bool has_run_ = false;
  bool is_finished_ = false;
  size_t given_pages_ = 0;
  int64_t cached_tokens_ = 0;
  Clock::time_point last_token_;

  absl::Mutex mutex_;
  absl::Status cancelled_ ABSL_GUARDED_BY(mutex_);
  std::weak_ptr<Job> job_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<Choice> waiting_for_pages_ ABSL_GUARDED_BY(mutex_);  // It is itself, or null.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GENERATION_CHOICE_H_
