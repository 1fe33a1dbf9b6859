#include "server/repository.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <chrono>

#include "base/status.h"

namespace ragtime {
namespace {

void WarnOfSurprises(const ModelSource& source, const Model& model) {
  for (const Port& port : model.signature().outputs) {
    if (!port.ambiguous) continue;
    spdlog::warn(
        "{}: output {:?} gets no mask until the setting sequence_axis:OUTPUT names its axis",
        source.name, port.name);
  }
  std::error_code ignored;
  if (std::filesystem::exists(source.file.parent_path().parent_path() / "config.pbtxt", ignored)) {
    spdlog::warn("{}: config.pbtxt is not read; settings come from --set", source.name);
  }
}

}  // namespace

Repository::Repository(std::vector<ModelSource> sources) : sources_(std::move(sources)) {
  for (const ModelSource& source : sources_) {
    models_[source.name] = {source.name, std::to_string(source.version),
                            absl::UnavailableError("the model is still loading")};
  }
}

int Repository::LoadAll(const Target& target, const std::stop_token& stop) {
  int loaded = 0;
  for (const ModelSource& source : sources_) {
    if (stop.stop_requested()) break;
    const auto start = std::chrono::steady_clock::now();
    auto model = Model::Load(source.file, source.settings, target);
    if (model.ok()) {
      ++loaded;
      const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
      spdlog::info("{}: loaded in {:.2f} s, with {:.1f} MB of weights", source.name, took.count(),
                   static_cast<double>((*model)->plan().weight_bytes()) / 1e6);
      WarnOfSurprises(source, **model);
    } else {
      const absl::Status failure = Error(absl::StatusCode::kFailedPrecondition,
                                         "the model failed to load: {}", MessageOf(model.status()));
      spdlog::error("{}: {}", source.name, MessageOf(failure));
      model = failure;
    }
    const absl::MutexLock lock(&mutex_);
    models_[source.name].model = std::move(model);
  }
  return loaded;
}

absl::StatusOr<Served> Repository::Find(const std::string& name, const std::string& version) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = models_.find(name);
  if (found == models_.end()) {
    std::string names;
    for (const auto& [known, served] : models_)
      names += (names.empty() ? "" : ", ") + Quoted(known);
    return Error(absl::StatusCode::kNotFound, "there is no model {}; the models are {}",
                 Quoted(name), names);
  }
  if (!version.empty() && version != found->second.version) {
    return Error(absl::StatusCode::kNotFound, "{}: there is no version {}; version {} is served",
                 name, Quoted(version), found->second.version);
  }
  return found->second;
}

bool Repository::ready() const {
  const absl::MutexLock lock(&mutex_);
  return std::ranges::all_of(models_, [](const auto& entry) { return entry.second.model.ok(); });
}

}  // namespace ragtime
