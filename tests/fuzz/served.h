#ifndef RAGTIME_TESTS_FUZZ_SERVED_H_
#define RAGTIME_TESTS_FUZZ_SERVED_H_

#include <deque>

#include "server/api/model_control.h"
#include "server/repository/loader.h"
#include "server/server_state.h"
#include "tests/fuzz/scratch.h"

namespace ragtime::fuzz {

inline constexpr Limits kLimits = {.memory = 256 << 20,
                                   .request_bytes = 1 << 20,
                                   .reply_bytes = 1 << 20,
                                   .sequences = 64,
                                   .request_memory = 1 << 20,
                                   .state_bytes = 1 << 20};

// Returns a server without listeners, which has loaded the models of ModelFolder.
inline ServerState& StartServer() {
  google::protobuf::SetLogHandler(nullptr);  // It would complain of every string that is not UTF-8.
  auto& state = *new ServerState(kLimits, 1, *Authenticator::Make({}));
  Loader loader({.paths = {ModelFolder()}}, Target(), state.repository);
  Expect(loader.FindStartUpModels().ok() && loader.LoadStartUpModels() > 0 && state.ready(),
         "the models load");
  return state;
}

inline ModelControl FixedModels() {
  return {
      .change =
          [](auto, const std::string&, const auto& done) {
            done(absl::PermissionDeniedError("the models stay as they are"));
          },
      .index = [](const auto&, const auto& done) { done(inference::RepositoryIndexResponse()); }};
}

// Stands in for the connection's thread.
class Tasks {
 public:
  void Add(std::function<void()> task) {
    const absl::MutexLock lock(&mutex_);
    tasks_.push_back(std::move(task));
  }

  void RunAll() {
    absl::ReleasableMutexLock lock(&mutex_);
    const std::deque<std::function<void()>> tasks = std::exchange(tasks_, {});
    lock.Release();
    for (const std::function<void()>& task : tasks) task();
  }

 private:
  absl::Mutex mutex_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime::fuzz

#endif  // RAGTIME_TESTS_FUZZ_SERVED_H_
