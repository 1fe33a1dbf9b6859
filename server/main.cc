#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/status.h"
#include "server/server.h"

namespace ragtime {
namespace {

absl::Status Check(const std::vector<ModelSource>& sources, const Target& target) {
  Repository repository(sources);
  repository.LoadAll(target);
  for (const ModelSource& source : sources) {
    RAGTIME_ASSIGN_OR_RETURN(const Served served, repository.Find(source.name, ""));
    if (!served.model.ok()) continue;
    const Model& model = **served.model;
    fmt::print("{}, version {}: {} steps on {}\n{}\n{}", served.name, served.version,
               model.plan().steps().size(), target.ToString(), model.signature().ToString(),
               model.plan().ToString());
  }
  return repository.ready() ? absl::OkStatus() : Invalid("not every model loads");
}

absl::Status Serve(const Options& options, std::vector<ModelSource> sources, const Target& target) {
  // Blocked before any thread starts, so that they reach only the sigwait below.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  Repository repository(std::move(sources));
  RAGTIME_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                           Server::Start(options, repository));
  spdlog::info("computing on {}, with {} threads", target.ToString(), options.threads);
  absl::Status outcome;
  std::jthread loader([&](const std::stop_token& stop) {
    if (repository.LoadAll(target, stop) == 0 && !stop.stop_requested()) {
      outcome = Invalid("no model loaded");
      kill(getpid(), SIGTERM);
      return;
    }
    server->UpdateHealth();
    spdlog::info(repository.ready() ? "ready" : "serving, but not ready: not every model loaded");
  });

  int signal = 0;
  sigwait(&signals, &signal);
  spdlog::info("stopping");
  loader.request_stop();
  loader.join();
  return outcome;
}

absl::Status Main(const Options& options) {
  RAGTIME_ASSIGN_OR_RETURN(const Target target, HostTarget());
  RAGTIME_ASSIGN_OR_RETURN(std::vector<ModelSource> sources,
                           DiscoverModels(options.paths, options.settings));
  return options.check ? Check(sources, target) : Serve(options, std::move(sources), target);
}

}  // namespace
}  // namespace ragtime

int main(int argc, char** argv) {
  const auto parsed = ragtime::ParseOptions(argc, argv);
  if (const int* exit_status = std::get_if<int>(&parsed)) return *exit_status;
  spdlog::set_default_logger(spdlog::stderr_color_mt("ragtime"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %^%l%$ %v");
  const absl::Status status = ragtime::Main(std::get<ragtime::Options>(parsed));
  if (!status.ok()) spdlog::error("{}", ragtime::MessageOf(status));
  return status.ok() ? 0 : 1;
}
