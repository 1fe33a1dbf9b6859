#include "server/repository/load_versions.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "engine/decoder/step_graph.h"
#include "engine/generation/generator.h"
#include "engine/model/tokenizer_files.h"
#include "engine/onnx/import.h"
#include "server/repository/companion_files.h"
#include "server/repository/derived_models.h"
#include "server/repository/ensemble.h"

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

// The files of one folder may be served under several names, which then hold their weights once.
WeightStore::Weights WeightsBeside(const fs::path& file, const ModelLoad& load) {
  WeightStore::Weights weights;
  const auto add = [&](const std::shared_ptr<const Model>& model) {
    if (model != nullptr) weights.merge(WeightStore::Weights(model->plan().weights()));
  };
  for (const auto& [name, entry] : load.repository.List()) {
    for (const auto& [number, servable] : entry.versions) {
      if (name == load.source.name || servable->file.parent_path() != file.parent_path()) continue;
      if (servable->model->plan().target().device == nullptr) add(servable->model);
      if (!servable->generator.ok()) continue;
      add((*servable->generator)->decoder->step);
      add((*servable->generator)->decoder->cross);
    }
  }
  return weights;
}

// A decoder that cannot generate still loads, and takes tensors.
absl::Status LoadGenerator(const ModelLoad& load, const Graph& decoder,
                           const fs::path& decoder_file, WeightStore::Weights weights,
                           Servable& servable) {
  weights.merge(WeightStore::Weights(servable.model->plan().weights()));
  const bool has_encoder = !load.source.decoder.empty();
  servable.generator =
      Generator::Load({.decoder_file = decoder_file,
                       .decoder_graph = decoder,
                       .model = servable.model,
                       .is_encoder = has_encoder,
                       .text = servable.text.value_or(nullptr),
                       .settings = servable.config.settings(),
                       .host = load.target,
                       .weights = weights,
                       .watch = [&](const fs::path& file) { load.fingerprint.Add(file); }});
  absl::Status status = servable.generator.status();
  if (status.ok()) {
    if (load.profiler == nullptr) return status;
    servable.step_profile = load.profiler->Watch(servable.name + " (generation)", servable.version,
                                                 (*servable.generator)->decoder->step);
    return status;
  }
  // A lack of memory or a failed read may pass. And a folder's name is there only to generate.
  if (IsOutOfMemory(status) || absl::IsAborted(status) || has_encoder)
    return Within("its decoder", status);
  servable.generator = Error(absl::StatusCode::kFailedPrecondition,
                             "the model does not generate: {}", MessageOf(status));
  if (!load.source.is_part)
    spdlog::warn("{}: {}", servable.name, MessageOf(servable.generator.status()));
  return absl::OkStatus();
}

absl::StatusOr<Servable> LoadVersion(const ModelLoad& load, const Config& config, int64_t version,
                                     const fs::path& path) {
  const ModelSource& source = load.source;
  const Target& target = load.target;
  Profiler* const profiler = load.profiler;
  Fingerprint& fingerprint = load.fingerprint;
  DerivedModels::Source files = {.path = path, .settings = config.settings(), .target = target};
  OnnxFile::Imported imported;
  if (config.is_ensemble()) {
    files.is_ensemble = true;
    RAGTIME_ASSIGN_OR_RETURN(imported.graph, BuildEnsembleGraph(config, load.repository));
  } else {
    RAGTIME_ASSIGN_OR_RETURN(imported, Import(config, fingerprint, files));
  }
  // Its weights are not yet read, so a copy of the graph is small.
  std::optional<Graph> decoder;
  if (IsDecoder(imported.graph)) decoder = imported.graph;
  const WeightStore::Weights shared = WeightsBeside(path, load);
  RAGTIME_ASSIGN_OR_RETURN(
      const std::shared_ptr<const Model> model,
      Model::Load(path, std::move(imported.graph), config.settings(), target, &shared));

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
  for (auto& [output, labels] : imported.interface.labels)
    servable.labels.try_emplace(output, std::make_shared<const Labels>(std::move(labels)));
  servable.file = path;
  if (!source.decoder.empty()) {
    DerivedModels::Source decoder_files = {.path = source.decoder, .target = target};
    RAGTIME_ASSIGN_OR_RETURN(imported,
                             Within("its decoder", Import(config, fingerprint, decoder_files)));
    decoder = std::move(imported.graph);
  }
  if (!decoder) return servable;
  RAGTIME_RETURN_IF_ERROR(LoadGenerator(
      load, *decoder, source.decoder.empty() ? path : source.decoder, shared, servable));
  return servable;
}

}  // namespace

absl::StatusOr<Repository::Versions> LoadVersions(const ModelLoad& load) {
  const ModelSource& source = load.source;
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
    RAGTIME_ASSIGN_OR_RETURN(Servable servable, LoadVersion(load, config, version, file));
    const std::shared_ptr<const Model> model = servable.model;
    const int64_t weight_bytes =
        model->plan().weight_bytes() +
        (servable.generator.ok() ? (*servable.generator)->weight_bytes() : 0);
    versions[version] = std::make_shared<const Servable>(std::move(servable));
    spdlog::info("{}: loaded in {:.2f} s: version {}, with {:.1f} MB of weights, on {}",
                 source.name, std::chrono::duration<double>(Clock::now() - start).count(), version,
                 static_cast<double>(weight_bytes) / 1e6, model->plan().target().ToString());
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

}  // namespace ragtime
