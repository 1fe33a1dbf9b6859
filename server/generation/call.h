#ifndef RAGTIME_SERVER_GENERATION_CALL_H_
#define RAGTIME_SERVER_GENERATION_CALL_H_

#include <functional>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/generation/choice.h"

namespace ragtime {

// Runs the choices of one request side by side, and streams their events. It never waits for the
// client: what that has not read stays in the sink, in memory that the choices have reserved. The
// class is thread-safe.
class GenerationCall : public std::enable_shared_from_this<GenerationCall> {
 public:
  // It gets the memory that the last reply must keep.
  using Done = std::function<void(const absl::Status&, std::shared_ptr<const void> memory)>;

  // The codec has decoded the request, and must live until `done` is called.
  GenerationCall(ChoiceSetting setting, GenerationCodec& codec, std::shared_ptr<ReplySink> sink,
                 Done done)
      : setting_(std::move(setting)),
        codec_(codec),
        sink_(std::move(sink)),
        done_(std::move(done)) {}

  void Start(ServerState& state);
  void Cancel(const absl::Status& reason);

  // The rest are for its choices. The reply to an event keeps `memory` until it has left.
  const ChoiceSetting& setting() const { return setting_; }
  void OnEvent(const ChoiceEvent& event, const std::shared_ptr<const void>& memory);
  void OnChoiceEnd(const absl::Status& status, int64_t index, int64_t cached_tokens,
                   int64_t generated_tokens);
  void Flush() { sink_->Flush(); }

 private:
  const ChoiceSetting setting_;
  GenerationCodec& codec_;
  const std::shared_ptr<ReplySink> sink_;

  absl::Mutex mutex_;
  Done done_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::weak_ptr<Choice>> started_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<const void>> memories_ ABSL_GUARDED_BY(mutex_);  // By choice.
  int64_t unfinished_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);  // The first failure ends all the choices.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_GENERATION_CALL_H_
