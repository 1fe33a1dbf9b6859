#include <absl/synchronization/mutex.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/status.h"
#include "engine/framework/plugins.h"
#include "server/check.h"
#include "server/hub/download.h"
#include "server/logging.h"
#include "server/memory/heap.h"
#include "server/server.h"

namespace ragtime {
namespace {

// The usual soft limit of 1,024 is for programs that call select, and is low for a server.
void AllowAllDescriptors() {
  rlimit descriptors = {};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

absl::Status Serve(const Options& options, const Target& target) {
  // The signals are blocked before any thread starts, so that only the waits below receive them.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // The log's reader may go away.
  LogInBackground();
  AllowAllDescriptors();

  RAGTIME_ASSIGN_OR_RETURN(const std::unique_ptr<Profiler> profiler,
                           Profiler::Start(options.profile));
  std::atomic<bool> failed = false;
  absl::Status reason;  // It is read only after `failed` is set.
  const auto on_fatal_error = [&](const absl::Status& why) {
    reason = why;
    failed = true;
    kill(getpid(), SIGINT);
  };
  RAGTIME_ASSIGN_OR_RETURN(std::unique_ptr<Server> server,
                           Server::Start(options, target, *profiler, on_fatal_error));

  int signal = 0;
  sigwait(&signals, &signal);
  server->Drain();
  if (signal == SIGTERM) {
    // Load balancers go on sending for a while. A second signal ends this grace period early,
    // and the wait for open sequences too.
    spdlog::info("serving on for {} s", options.grace_seconds);
    const auto pause = [&](absl::Duration time) {
      const timespec timeout = absl::ToTimespec(time);
      return sigtimedwait(&signals, nullptr, &timeout) < 0;
    };
    if (pause(absl::Seconds(options.grace_seconds))) server->FinishSequences(pause);
  }
  spdlog::info("stopping");
  server.reset();
  return failed ? reason : profiler->Finish();
}

absl::Status Main(Options options) {
  ConfigureHeap(MemoryShares::Of(options.limits.memory, options.threads), options.threads);
  RAGTIME_ASSIGN_OR_RETURN(Target target, HostTarget(options.device_bytes));
  const auto plugins = std::make_shared<Plugins>();
  for (const std::string& path : options.plugins) {
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("plugin {:?}", path), plugins->Load(path)));
  }
  target.plugins = plugins;
  RAGTIME_RETURN_IF_ERROR(hub::DownloadModels(options.model_paths));
  return options.check ? CheckModels(options, target) : Serve(options, target);
}

}  // namespace
}  // namespace ragtime

int main(int argc, char** argv) {
  // Debian builds Abseil with deadlock detection on, which slows down every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const auto parsed = ragtime::ParseOptions(argc, argv);
  const auto* options = std::get_if<ragtime::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  ragtime::StartLogging(options->log_format, options->log_level);
  const absl::Status status = ragtime::Main(*options);
  if (!status.ok()) spdlog::error("{}", ragtime::MessageOf(status));
  const int exit_status = status.ok() ? 0 : 1;
  // An ordinary exit would close standard error, and so might wait for the log's blocked writer.
  if (!ragtime::FinishLogging()) std::_Exit(exit_status);
  return exit_status;
}
