// What `ragtime-server --profile` adds to the server.

#ifndef RAGTIME_SERVER_PROFILER_H_
#define RAGTIME_SERVER_PROFILER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/task_queue.h"

namespace ragtime {

class Model;
class Profile;
class TraceFile;

struct ProfileOptions {
  bool enabled = false;
  std::string trace_path;  // It is empty for no trace.
  int64_t max_trace_bytes = 128 << 20;
};

// Hands out the models' profiles, prints their reports, and owns the trace. It must outlive the
// profiles. Thread-safe.
class Profiler {
 public:
  // Fails if the trace cannot be written.
  static absl::StatusOr<std::unique_ptr<Profiler>> Start(const ProfileOptions& options);
  ~Profiler();

  // Returns null if profiling is off. The profile's report is printed when its last holder lets go,
  // which is when the model has been unloaded and its last request has ended.
  std::shared_ptr<Profile> Watch(const std::string& name, const std::string& version,
                                 std::shared_ptr<const Model> model);

  // Completes the trace. All the profiles must be gone.
  absl::Status Finish();

 private:
  Profiler(ProfileOptions options, std::unique_ptr<TraceFile> trace);

  const ProfileOptions options_;
  const std::unique_ptr<TraceFile> trace_;  // It is null for no trace.
  // A thread that serves requests must not wait for the reader of the standard output.
  TaskQueue printing_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_PROFILER_H_
