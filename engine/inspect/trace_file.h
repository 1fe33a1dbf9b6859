#ifndef RAGTIME_ENGINE_INSPECT_TRACE_FILE_H_
#define RAGTIME_ENGINE_INSPECT_TRACE_FILE_H_

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "engine/executor/step_timer.h"

namespace ragtime {

// Writes calls in Chrome's trace event format, which Perfetto opens. They go to a temporary file as
// they come, and that file gets its name only once it is complete. Thread-safe.
class TraceFile {
 public:
  static constexpr int64_t kLeastBytes = 1024;

  // The file will have at most `most_bytes`, which must be kLeastBytes or more. Fails if `path`
  // exists and is neither an earlier trace nor an empty file.
  static absl::StatusOr<std::unique_ptr<TraceFile>> Create(const std::filesystem::path& path,
                                                           int64_t most_bytes);
  // Removes the temporary file, unless Finish has succeeded.
  ~TraceFile();

  // Adds the calls to the track of this thread. `title` is the name of their minibatch.
  void Add(std::string_view title, absl::Span<const StepCall> calls);

  // Whether calls have been left out, for lack of room. All later ones are then left out too.
  bool is_full() const { return is_full_; }

  // Completes the file, or reports the first write that failed. No call may be added afterwards.
  absl::Status Finish();

 private:
  TraceFile(std::filesystem::path path, std::filesystem::path temporary, std::FILE* file,
            int64_t most_bytes);

  std::string Event(std::string_view title, const StepCall& call, int thread) const;
  void AddEvent(const std::string& event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Write(std::string_view text) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::filesystem::path path_;
  const std::filesystem::path temporary_;
  const StepCall::Clock::time_point origin_ = StepCall::Clock::now();
  std::atomic<bool> is_full_ = false;

  absl::Mutex mutex_;
  std::FILE* file_ ABSL_GUARDED_BY(mutex_);  // Null once it has been closed.
  int64_t room_ ABSL_GUARDED_BY(mutex_);     // In bytes.
  std::set<int> named_threads_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_INSPECT_TRACE_FILE_H_
