#include "server/repository/loader.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "base/status.h"
#include "server/repository/companion_files.h"
#include "server/repository/load_versions.h"

namespace ragtime {

absl::Status Loader::FindStartUpModels() {
  RAGTIME_ASSIGN_OR_RETURN(std::vector<ModelSource> sources, model_paths_.Discover());
  LogUnusedSettings(sources);
  if (const std::optional<std::set<std::string>>& wanted = model_paths_.start_with) {
    for (const std::string& name : *wanted) {
      if (std::ranges::count(sources, name, &ModelSource::name) > 0) continue;
      return Invalid("--load-model: the server's folders hold no model {}", Quoted(name));
    }
    std::erase_if(sources, [&](const ModelSource& each) { return !wanted->contains(each.name); });
  }
  for (const ModelSource& source : sources) {
    const Fingerprint fingerprint(source);
    fingerprints_[source.name] = {fingerprint, fingerprint, source.place};
    if (!CheckBackend(source).ok()) continue;
    repository_.MarkLoading(source.name, /*awaited=*/true);
    start_up_models_.push_back(source);
  }
  if (start_up_models_.empty() && !model_paths_.may_change)
    return Invalid("none of the models is for ONNX");
  return absl::OkStatus();
}

int Loader::LoadStartUpModels(const std::stop_token& stop) {
  int loaded = 0;
  for (const ModelSource& source : start_up_models_) {
    if (stop.stop_requested()) break;
    // An ensemble before it may have loaded it already.
    if (repository_.Find(source.name, "").ok() || LoadFrom(source).ok()) ++loaded;
  }
  return loaded;
}

absl::Status Loader::Load(const std::string& name) {
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<ModelSource> sources, model_paths_.Discover());
  const auto source = std::ranges::find(sources, name, &ModelSource::name);
  if (source != sources.end()) return LoadFrom(*source);
  return Error(absl::StatusCode::kNotFound, "the server's folders hold no model {}", Quoted(name));
}

absl::Status Loader::Unload(const std::string& name) {
  if (!repository_.Knows(name)) {
    // A model on disk that was never loaded counts as unloaded. Any other name is an error.
    if (model_paths_.Names().contains(name)) return absl::OkStatus();
    return repository_.Find(name, "").status();
  }
  repository_.MarkUnloaded(name);
  spdlog::info("{}: unloaded", name);
  ensembles_.erase(name);
  UnloadEnsemblesOf(name);
  return absl::OkStatus();
}

void Loader::Poll() {
  Disk disk;
  const absl::StatusOr<std::vector<ModelSource>> sources = model_paths_.Discover(disk);
  if (!sources.ok()) {
    NotePollError(Within("the models stay as they are", sources.status()));
    return;
  }
  LogUnusedSettings(*sources);

  std::set<std::string> unreadable;
  absl::Status first_error;
  for (const auto& [name, known] : fingerprints_) {
    const absl::Status seen = disk.CheckSawAllOf(known.place);
    if (seen.ok()) continue;
    unreadable.insert(name);
    first_error.Update(Within(name + " stays as it is", seen));
  }
  NotePollError(first_error);

  for (const ModelSource& source : *sources) {
    if (unreadable.contains(source.name)) continue;
    Fingerprints& known = fingerprints_[source.name];
    known.place = source.place;
    const Fingerprint now = known.loaded.Retake(source);
    const bool is_stable = known.polled == now;
    known.polled = now;
    if (is_stable && known.loaded != now) LoadFrom(source).IgnoreError();
  }
  // A model that is being replaced may be missing for a moment, so this too takes two polls.
  std::erase_if(fingerprints_, [&](auto& entry) {
    const std::string& name = entry.first;
    if (std::ranges::count(*sources, name, &ModelSource::name) > 0) return false;
    if (unreadable.contains(name)) return false;
    std::optional<Fingerprint>& polled = fingerprints_[name].polled;
    const bool was_there = polled.has_value();
    polled.reset();
    if (was_there) return false;
    repository_.Forget(name);
    spdlog::info("{}: unloaded, since its files are gone", name);
    ensembles_.erase(name);
    UnloadEnsemblesOf(name);
    return true;
  });
}

void Loader::NotePollError(const absl::Status& error) {
  if (!error.ok() && error != last_poll_) spdlog::error("{}", MessageOf(error));
  last_poll_ = error;
}

std::vector<ModelSource> Loader::FindSteps(const ModelSource& source) const {
  const std::set<std::string> names = Config::StepsOf(source);
  if (names.empty()) return {};
  std::vector<ModelSource> steps = model_paths_.Discover().value_or(std::vector<ModelSource>());
  std::erase_if(steps, [&](const ModelSource& each) { return !names.contains(each.name); });
  return steps;
}

void Loader::UnloadEnsemblesOf(const std::string& step) {
  for (const auto& [name, ensemble] : ensembles_) {
    if (!ensemble.steps.contains(step) || !repository_.Find(name, "").ok()) continue;
    repository_.MarkUnloaded(name);
    spdlog::info("{}: unloaded, with its step {}", name, step);
    UnloadEnsemblesOf(name);
  }
}

absl::Status Loader::LoadFrom(const ModelSource& source) {
  // An ensemble that is among its own steps then fails, since that step is not served.
  if (!loading_.insert(source.name).second) return absl::OkStatus();
  ensembles_.erase(source.name);
  for (const ModelSource& step : FindSteps(source)) {
    if (!repository_.Find(step.name, "").ok()) LoadFrom(step).IgnoreError();
  }
  if (std::set<std::string> steps = Config::StepsOf(source); !steps.empty())
    ensembles_[source.name] = {source, std::move(steps)};
  absl::Status status = LoadAlone(source);
  for (const auto& [name, ensemble] : std::map(ensembles_)) {
    if (status.ok() && ensemble.steps.contains(source.name))
      LoadFrom(ensemble.source).IgnoreError();
  }
  loading_.erase(source.name);
  return status;
}

absl::Status Loader::LoadAlone(const ModelSource& source) {
  Fingerprint fingerprint(source);
  fingerprints_[source.name] = {fingerprint, fingerprint, source.place};
  RAGTIME_RETURN_IF_ERROR(CheckBackend(source));
  repository_.MarkLoading(source.name);
  absl::StatusOr<Repository::Versions> versions =
      LoadVersions({source, target_, repository_, profiler_, fingerprint});
  fingerprints_[source.name] = {fingerprint, fingerprint, source.place};
  if (const auto served = repository_.Find(source.name, ""); served.ok() && versions.ok()) {
    const absl::Status status = CheckStillTakesTexts(**served, *versions->rbegin()->second);
    if (!status.ok()) versions = status;
  }
  if (versions.ok()) {
    repository_.Publish(source.name, *std::move(versions));
    return absl::OkStatus();
  }
  const absl::Status failure = Error(absl::StatusCode::kFailedPrecondition,
                                     "the model failed to load: {}", MessageOf(versions.status()));
  repository_.MarkFailed(source.name, failure);
  spdlog::error("{}: {}", source.name, MessageOf(failure));
  return Within(source.name, failure);
}

absl::Status Loader::CheckBackend(const ModelSource& source) {
  std::optional<std::string> backend = Config::OtherBackend(source);
  std::string subject = "it";
  for (const ModelSource& step : FindSteps(source)) {
    if (backend) break;
    backend = Config::OtherBackend(step);
    subject = "the ensemble's step " + Quoted(step.name);
  }
  if (!backend) return absl::OkStatus();
  const absl::Status reason =
      Error(absl::StatusCode::kFailedPrecondition,
            "the model is not served: {} is for {}, not for ONNX", subject, Quoted(*backend));
  repository_.MarkForOtherBackend(source.name, reason);
  spdlog::warn("{}: {}", source.name, MessageOf(reason));
  return Within(source.name, reason);
}

void Loader::LogUnusedSettings(const std::vector<ModelSource>& sources) {
  std::vector<std::string> unused = model_paths_.UnusedSettings(sources);
  for (const std::string& setting : unused) {
    if (std::ranges::count(unused_settings_, setting) > 0) continue;
    spdlog::warn("--set {} names no model; it will apply if a model of that name comes",
                 Quoted(setting, 300));
  }
  unused_settings_ = std::move(unused);
}

}  // namespace ragtime
