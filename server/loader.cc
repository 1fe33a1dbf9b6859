#include "server/loader.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace ragtime {
namespace {

absl::StatusOr<Repository::Versions> LoadVersions(const ModelSource& source, const Target& target) {
  RAGTIME_ASSIGN_OR_RETURN(const Config config, Config::Read(source));
  RAGTIME_ASSIGN_OR_RETURN(const auto files, config.ChooseFiles(source));
  if (!config.ignored().empty()) {
    spdlog::warn("{}: config.pbtxt: these do not apply, and are ignored: {}", source.name,
                 absl::StrJoin(config.ignored(), ", "));
  }
  Repository::Versions versions;
  for (const auto& [version, file] : files) {
    const Clock::time_point start = Clock::now();
    RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                             Model::Load(file, config.settings(), target));
    RAGTIME_ASSIGN_OR_RETURN(
        Contract contract,
        Within("config.pbtxt", Contract::Make(model->signature(), config.message())));
    versions[version] = std::make_shared<const Served>(
        Served{source.name, std::to_string(version), model, config, std::move(contract)});
    spdlog::info("{}: loaded in {:.2f} s: version {}, with {:.1f} MB of weights, on {}",
                 source.name, std::chrono::duration<double>(Clock::now() - start).count(), version,
                 static_cast<double>(model->plan().weight_bytes()) / 1e6,
                 model->plan().target().ToString());
    const Target& chosen = model->plan().target();
    if (chosen.precision != config.settings().precision) {
      spdlog::warn("{}: runs in fp32, since {} has no {} kernels here", source.name,
                   chosen.ToString(),
                   absl::AsciiStrToLower(std::string(DTypeName(config.settings().precision))));
    }
    for (const Port& port : model->signature().outputs) {
      if (!port.ambiguous) continue;
      spdlog::warn(
          "{}: output {:?} gets no mask until the setting sequence_axis:OUTPUT names its axis",
          source.name, port.name);
    }
  }
  return versions;
}

}  // namespace

absl::Status Loader::Announce() {
  RAGTIME_ASSIGN_OR_RETURN(announced_, shelves_.Discover());
  for (const ModelSource& source : announced_) {
    repository_.MarkLoading(source.name, /*awaited=*/true);
  }
  return absl::OkStatus();
}

int Loader::LoadAnnounced(const std::stop_token& stop) {
  int loaded = 0;
  for (const ModelSource& source : announced_) {
    if (!stop.stop_requested() && LoadFrom(source).ok()) ++loaded;
  }
  return loaded;
}

absl::Status Loader::Load(const std::string& name) {
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<ModelSource> sources, shelves_.Discover());
  const auto source = std::ranges::find(sources, name, &ModelSource::name);
  if (source != sources.end()) return LoadFrom(*source);
  return Error(absl::StatusCode::kNotFound, "the server's folders hold no model {}", Quoted(name));
}

absl::Status Loader::Unload(const std::string& name) {
  if (!repository_.Knows(name)) return repository_.Find(name, "").status();
  repository_.MarkUnloaded(name);
  spdlog::info("{}: unloaded", name);
  return absl::OkStatus();
}

void Loader::Poll() {
  const absl::StatusOr<std::vector<ModelSource>> sources = shelves_.Discover();
  if (std::exchange(last_poll_, sources.status()) != sources.status() && !sources.ok()) {
    spdlog::error("the models stay as they are: {}", MessageOf(sources.status()));
  }
  if (!sources.ok()) return;

  for (const ModelSource& source : *sources) {
    const std::string now = source.Fingerprint();
    Fingerprints& known = fingerprints_[source.name];
    if (std::exchange(known.polled, now) == now && known.settled != now) {
      LoadFrom(source).IgnoreError();
    }
  }
  // A model that is being replaced may be missing for a moment, so this too takes two polls.
  std::erase_if(fingerprints_, [&](auto& entry) {
    const std::string& name = entry.first;
    if (std::ranges::count(*sources, name, &ModelSource::name) > 0) return false;
    if (!std::exchange(fingerprints_[name].polled, "").empty()) return false;
    repository_.Forget(name);
    spdlog::info("{}: unloaded, since its files are gone", name);
    return true;
  });
}

absl::Status Loader::LoadFrom(const ModelSource& source) {
  const std::string fingerprint = source.Fingerprint();
  fingerprints_[source.name] = {fingerprint, fingerprint};
  repository_.MarkLoading(source.name);
  absl::StatusOr<Repository::Versions> versions = LoadVersions(source, target_);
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

}  // namespace ragtime
