#include "server/server.h"

#include <malloc.h>
#include <spdlog/spdlog.h>

#include "absl/synchronization/notification.h"
#include "base/busy.h"
#include "server/api/metadata.h"
#include "server/memory/budgets.h"

namespace ragtime {
namespace {

constexpr int64_t kMaxWaitingTasks = 1024;

Target WithWeightsIn(MemoryPool& pool, Target target) {
  target.weight_budget = std::make_shared<LoadBudget>(pool);
  return target;
}

}  // namespace

Server::Server(const Options& options, const Target& target, Profiler& profiler,
               std::unique_ptr<Authenticator> authenticator)
    : options_(options),
      state_(options.limits, options.threads, std::move(authenticator)),
      loader_(options.model_paths, WithWeightsIn(state_.memory, target), state_.repository,
              &profiler) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const Options& options, const Target& target,
                                                      Profiler& profiler,
                                                      OnFatalError on_fatal_error) {
  RAGTIME_ASSIGN_OR_RETURN(std::unique_ptr<Authenticator> authenticator,
                           Authenticator::Make(options.security));
  std::unique_ptr<Server> server(new Server(options, target, profiler, std::move(authenticator)));
  RAGTIME_RETURN_IF_ERROR(server->loader_.FindStartUpModels());
  RAGTIME_RETURN_IF_ERROR(server->OpenPorts());
  spdlog::info("computing on {}, with {} threads", target.ToString(), options.threads);
  spdlog::info("using at most {} MiB of memory, of which {} MiB is for weights and requests",
               options.limits.memory >> 20, server->state_.shares.pool >> 20);
  server->StartBackgroundWork(std::move(on_fatal_error));
  return server;
}

absl::Status Server::CheckStartUp(int loaded) const {
  if (!options_.exit_on_error) {
    if (loaded > 0 || options_.model_paths.may_change) return absl::OkStatus();
    return Invalid("no model loaded");
  }
  if (!*options_.exit_on_error || loaded == loader_.start_up_model_count()) return absl::OkStatus();
  return Invalid("not every model loaded, and --exit-on-error is true");
}

void Server::StartBackgroundWork(OnFatalError on_fatal_error) {
  loading_.Add([this, on_fatal_error = std::move(on_fatal_error)] {
    const int loaded = loader_.LoadStartUpModels(stopping_.get_token());
    if (stopping_.stop_requested()) return;
    if (const absl::Status status = CheckStartUp(loaded); !status.ok()) {
      on_fatal_error(status);
      return;
    }
    if (!options_.strict_readiness) state_.repository.StopAwaiting();
    PublishReadiness();
    if (!state_.repository.ready()) spdlog::info("serving, but not ready");
  });
  if (options_.poll_seconds > 0) {
    poller_ = Repeat(absl::Seconds(options_.poll_seconds), [this] { Poll(); });
  }
  // After large messages, glibc would keep hundreds of free megabytes resident. A trim visits every
  // free block, such as those between idle sequences, so it is left out if nothing has happened.
  trimmer_ = Repeat(absl::Seconds(5), [this, last = std::pair<int64_t, int64_t>()]() mutable {
    if (state_.admission.requests() > 0) return;
    const std::pair now(state_.admission.arrivals(), state_.memory.usage().held);
    if (std::exchange(last, now) != now) malloc_trim(0);
  });
  if (options_.security != SecurityFiles()) {
    credential_reader_ = Repeat(absl::Seconds(1), [this] { state_.authenticator->Reread(); });
  }
}

Server::~Server() {
  stopping_.request_stop();
  if (ports_ == nullptr) return;
  Drain();
  ports_->Drain(drain_time_);
  if (const int64_t left = state_.admission.requests(); left > 0) {
    spdlog::warn("cancelling {} requests that did not finish in time", left);
  }
  if (const int64_t left = state_.sequences.open_count(); left > 0) {
    spdlog::warn("dropping {} sequences that are still open", left);
  }
}

void Server::FinishSequences(absl::FunctionRef<bool(absl::Duration)> pause) {
  state_.sequences.StopOpening();
  if (state_.sequences.IsEmpty()) return;
  spdlog::info("waiting for {} open sequences", state_.sequences.open_count());
  // The requests that arrive meanwhile need some time of their own.
  const absl::Duration for_requests = std::min(drain_time_ / 10, absl::Seconds(2));
  const absl::Time end = absl::Now() + drain_time_;
  while (!state_.sequences.IsEmpty() && absl::Now() < end - for_requests) {
    if (!pause(absl::Milliseconds(10))) break;
  }
  drain_time_ = end - absl::Now();
}

void Server::Drain() {
  state_.repository.Drain();
  PublishReadiness();
}

absl::Status Server::OpenPorts() {
  const ModelControl control = {std::bind_front(&Server::ChangeModel, this),
                                std::bind_front(&Server::Index, this)};
  const auto on_accepting = [this](bool is_accepting) {
    if (!is_accepting) {
      spdlog::error(
          "the gRPC port cannot accept connections: the process or the system is out of "
          "descriptors");
    }
    state_.is_accepting = is_accepting;
    PublishReadiness();
  };
  RAGTIME_ASSIGN_OR_RETURN(ports_, Ports::Open(options_, state_, health_, control, on_accepting));
  return absl::OkStatus();
}

void Server::Index(const inference::RepositoryIndexRequest& request,
                   const ModelControl::Indexed& done) {
  if (indexing_.waiting() >= kMaxWaitingTasks) {
    return done(Busy("{} calls are waiting for the index", kMaxWaitingTasks));
  }
  indexing_.Add([=, this] {
    inference::RepositoryIndexResponse response;
    metadata::RepositoryIndex(state_.repository, options_.model_paths.Names(), request, response);
    done(response);
  });
}

void Server::ChangeModel(ModelControl::Change change, const std::string& name,
                         const ModelControl::Changed& done) {
  if (!options_.allow_load) {
    done(absl::PermissionDeniedError(
        "loading and unloading need the flag --allow-load, or --model-control-mode=explicit"));
    return;
  }
  if (loading_.waiting() >= kMaxWaitingTasks) {
    done(Busy("{} loads are waiting", kMaxWaitingTasks));
    return;
  }
  loading_.Add([=, this] {
    if (stopping_.stop_requested()) {
      done(absl::UnavailableError("the server is stopping"));
      return;
    }
    const absl::Status status =
        change == ModelControl::Change::kLoad ? loader_.Load(name) : loader_.Unload(name);
    PublishReadiness();
    done(status);
  });
}

// This waits for the poll to finish, so that two polls are a whole interval apart however long a
// load takes.
void Server::Poll() {
  absl::Notification polled;
  loading_.Add([&] {
    if (!stopping_.stop_requested()) loader_.Poll();
    PublishReadiness();
    polled.Notify();
  });
  polled.WaitForNotification();
}

void Server::PublishReadiness() {
  const absl::MutexLock lock(&readiness_mutex_);
  const bool ready = state_.ready();
  if (ready == was_ready_) return;
  was_ready_ = ready;
  health_.SetReady(ready);
  spdlog::info(ready ? "ready" : "no longer ready");
}

}  // namespace ragtime
