#include "server/repository/loader.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/model/tokenizer_files.h"
#include "engine/onnx/import.h"
#include "server/repository/companion_files.h"
#include "server/repository/derived_models.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

// Each file goes into the fingerprint before it is read, so that no later change can be missed.
absl::StatusOr<OnnxFile::Imported> Import(const Config& config, Fingerprint& fingerprint,
                                          DerivedModels::Source& source) {
  const auto watch = [&](const fs::path& file) {
    fingerprint.Add(file);
    source.files.Add(file);
  };
  watch(source.path);
  for (const fs::path& file : TokenizerFiles(source.path)) fingerprint.Add(file);
  RAGTIME_ASSIGN_OR_RETURN(OnnxFile file, OnnxFile::Read(source.path, source.target.weight_budget));
  std::ranges::for_each(file.ExternalFiles(), watch);
  std::set<std::string>& inputs = source.kept_inputs;
  for (const inference::ModelInput& input : config.message().input()) inputs.insert(input.name());
  for (const Settings::Control& control : config.settings().controls) inputs.insert(control.input);
  for (const Settings::DeclaredState& state : config.settings().states) {
    inputs.insert(state.input);
    if (!state.file.empty()) fingerprint.Add(state.file);
  }
  return std::move(file).Import(inputs);
}

absl::StatusOr<Servable> LoadVersion(const ModelSource& source, const Config& config,
                                     int64_t version, const fs::path& path, const Target& target,
                                     Profiler* profiler, Fingerprint& fingerprint) {
  DerivedModels::Source files = {.path = path, .settings = config.settings(), .target = target};
  RAGTIME_ASSIGN_OR_RETURN(OnnxFile::Imported imported, Import(config, fingerprint, files));
  RAGTIME_ASSIGN_OR_RETURN(const std::shared_ptr<const Model> model,
                           Model::Load(path, std::move(imported.graph), config.settings(), target));

  const auto make_signature = [&](bool as_triton) {
    const auto completion =
        as_triton ? ConfigSignature::Completion::kTriton : ConfigSignature::Completion::kOwn;
    return ConfigSignature::Make(*model, imported.interface, config.message(), completion);
  };
  const bool as_triton = config.is_for_triton() || source.from_repository_flag;
  RAGTIME_ASSIGN_OR_RETURN(ConfigSignature config_signature,
                           Within("config.pbtxt", make_signature(as_triton)));
  Servable servable = {source.name, std::to_string(version), model, config,
                       std::move(config_signature)};
  if (profiler != nullptr) {
    servable.profile = profiler->Watch(source.name, servable.version, model);
    files.watch = [profiler, name = source.name, version = servable.version](
                      const std::string& purpose, std::shared_ptr<const Model> derived) {
      return profiler->Watch(fmt::format("{} ({})", name, purpose), version, std::move(derived));
    };
  }
  servable.derived = std::make_shared<DerivedModels>(model, std::move(files));
  if (as_triton || source.has_version_folders) {
    absl::StatusOr<ConfigSignature> second = make_signature(!as_triton);
    if (second.ok()) servable.second_config_signature = *std::move(second);
  }
  RAGTIME_RETURN_IF_ERROR(LoadCompanionFiles(source, path, fingerprint, servable));
  return servable;
}

absl::StatusOr<Repository::Versions> LoadVersions(const ModelSource& source, const Target& target,
                                                  Profiler* profiler, Fingerprint& fingerprint) {
  for (const std::string& entry : source.ignored_entries) {
    spdlog::warn(
        "{}: {} is ignored, as in Triton, which reads config.pbtxt and the folders that have a "
        "plain number for their name",
        source.name, Quoted(entry));
  }
  RAGTIME_ASSIGN_OR_RETURN(const Config config, Config::Read(source));
  RAGTIME_ASSIGN_OR_RETURN(const auto files, config.ChooseFiles(source));
  if (!config.ignored().empty()) {
    spdlog::warn("{}: config.pbtxt: these do not apply, and are ignored: {}", source.name,
                 absl::StrJoin(config.ignored(), ", "));
  }
  for (const int64_t version : config.message().version_policy().specific().versions()) {
    if (files.contains(version)) continue;
    spdlog::warn("{}: version_policy names version {}, which has no folder", source.name, version);
  }
  Repository::Versions versions;
  for (const auto& [version, file] : files) {
    const Clock::time_point start = Clock::now();
    RAGTIME_ASSIGN_OR_RETURN(Servable servable, LoadVersion(source, config, version, file, target,
                                                            profiler, fingerprint));
    const std::shared_ptr<const Model> model = servable.model;
    versions[version] = std::make_shared<const Servable>(std::move(servable));
    spdlog::info("{}: loaded in {:.2f} s: version {}, with {:.1f} MB of weights, on {}",
                 source.name, std::chrono::duration<double>(Clock::now() - start).count(), version,
                 static_cast<double>(model->plan().weight_bytes()) / 1e6,
                 model->plan().target().ToString());
    LogTextModel(source, *versions[version]);
    const Target& chosen = model->plan().target();
    if (chosen.precision != config.settings().precision) {
      spdlog::warn("{}: runs in fp32, since {} has no {} kernels here", source.name,
                   chosen.ToString(),
                   absl::AsciiStrToLower(std::string(DTypeName(config.settings().precision))));
    }
    if (!config.settings().rewrite &&
        (chosen.precision != DType::kFloat32 || chosen.device != nullptr)) {
      spdlog::warn("{}: runs in fp32 on the CPU, since rewrite=false leaves it no fused nodes",
                   source.name);
    }
    if (const absl::Status doubt = model->signature().CheckBatchAxes(); !doubt.ok()) {
      spdlog::warn("{}: Predict is refused, since {}", source.name, MessageOf(doubt));
    }
    for (const TensorSpec& spec : model->signature().outputs) {
      if (!spec.ambiguous) continue;
      spdlog::warn(
          "{}: output {:?} gets no mask until the setting sequence_axis:OUTPUT names its axis",
          source.name, spec.name);
    }
  }
  return versions;
}

}  // namespace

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
    if (!stop.stop_requested() && LoadFrom(source).ok()) ++loaded;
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
    return true;
  });
}

void Loader::NotePollError(const absl::Status& error) {
  if (!error.ok() && error != last_poll_) spdlog::error("{}", MessageOf(error));
  last_poll_ = error;
}

absl::Status Loader::LoadFrom(const ModelSource& source) {
  Fingerprint fingerprint(source);
  fingerprints_[source.name] = {fingerprint, fingerprint, source.place};
  RAGTIME_RETURN_IF_ERROR(CheckBackend(source));
  repository_.MarkLoading(source.name);
  absl::StatusOr<Repository::Versions> versions =
      LoadVersions(source, target_, profiler_, fingerprint);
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
  const std::optional<std::string> backend = Config::OtherBackend(source);
  if (!backend) return absl::OkStatus();
  const absl::Status reason =
      Error(absl::StatusCode::kFailedPrecondition,
            "the model is not served: it is for {}, not for ONNX", Quoted(*backend));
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
