#include <absl/synchronization/mutex.h>
#include <malloc.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "base/status.h"
#include "engine/framework/plugins.h"
#include "server/check.h"
#include "server/logging.h"
#include "server/server.h"

namespace ragtime {
namespace {

// Left alone, glibc makes eight heaps for each core, and lets each keep twice the largest block yet
// freed at its end, where malloc_trim does not reach. So resident memory would creep up for as long
// as messages set records. With blocks of 4 MiB, page faults cost PP-OCR 7% of its throughput.
void BoundFreeMemory(int threads) {
  constexpr int kLargestHeapBlock = 16 << 20;
  mallopt(M_ARENA_MAX, threads);
  mallopt(M_MMAP_THRESHOLD, kLargestHeapBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargestHeapBlock);
}

absl::Status Serve(const Options& options, const Target& target) {
  // Blocked before any thread starts, so that they reach only the waits below.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  std::atomic<bool> gave_up = false;
  absl::Status reason;  // Read only once `gave_up` is set.
  const auto give_up = [&](const absl::Status& why) {
    reason = why;
    gave_up = true;
    kill(getpid(), SIGINT);
  };
  RAGTIME_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                           Server::Start(options, target, give_up));

  int signal = 0;
  sigwait(&signals, &signal);
  server->Drain();
  if (signal == SIGTERM) {
    // Balancers go on sending for a while. A second signal cuts that short.
    spdlog::info("serving on for {} s", options.grace_seconds);
    const timespec grace = absl::ToTimespec(absl::Seconds(options.grace_seconds));
    sigtimedwait(&signals, nullptr, &grace);
  }
  spdlog::info("stopping");
  return gave_up ? reason : absl::OkStatus();
}

absl::Status Main(const Options& options) {
  BoundFreeMemory(options.threads);
  RAGTIME_ASSIGN_OR_RETURN(Target target, HostTarget(options.device_bytes));
  const auto plugins = std::make_shared<Plugins>();
  for (const std::string& path : options.plugins) {
    RAGTIME_RETURN_IF_ERROR(Within(fmt::format("plugin {:?}", path), plugins->Load(path)));
  }
  target.plugins = plugins;
  return options.check ? CheckModels(options, target) : Serve(options, target);
}

}  // namespace
}  // namespace ragtime

int main(int argc, char** argv) {
  // Debian builds Abseil with this debugging aid on, at a price for each of gRPC's locks.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  const auto parsed = ragtime::ParseOptions(argc, argv);
  const auto* options = std::get_if<ragtime::Options>(&parsed);
  if (options == nullptr) return *std::get_if<int>(&parsed);
  ragtime::StartLogging(options->log_format, options->log_level);
  const absl::Status status = ragtime::Main(*options);
  if (!status.ok()) spdlog::error("{}", ragtime::MessageOf(status));
  return status.ok() ? 0 : 1;
}
