#include "server/hub/download.h"

#include <spdlog/spdlog.h>

#include "base/files.h"
#include "engine/model/tokenizer_files.h"
#include "server/hub/cache.h"
#include "server/hub/model_files.h"

namespace ragtime::hub {
namespace {

namespace fs = std::filesystem;

using Choose = absl::FunctionRef<absl::StatusOr<std::vector<std::string>>(const Files&)>;

absl::StatusOr<fs::path> FromHub(const Settings& settings, const Reference& reference,
                                 Choose choose) {
  const CachedRepository cache(settings, reference.repository);
  absl::StatusOr<Listing> listing = List(settings, reference.repository, reference.revision);
  if (absl::IsNotFound(listing.status())) {
    return Error(absl::StatusCode::kNotFound,
                 "{}. Check the name and the revision. A private or gated model needs HF_TOKEN",
                 MessageOf(listing.status()));
  }
  RAGTIME_RETURN_IF_ERROR(listing.status());
  RAGTIME_ASSIGN_OR_RETURN(const std::vector<std::string> files, choose(listing->files));
  for (const std::string& file : files)
    RAGTIME_RETURN_IF_ERROR(Within(file, cache.Fetch(listing->commit, file)));
  if (!files.empty()) RAGTIME_RETURN_IF_ERROR(cache.Remember(reference.revision, listing->commit));
  return cache.Snapshot(listing->commit);
}

// Returns the folder that has the files which `choose` picks.
absl::StatusOr<fs::path> GetSnapshot(const Settings& settings, const Reference& reference,
                                     Choose choose) {
  absl::StatusOr<fs::path> fetched = absl::UnavailableError("HF_HUB_OFFLINE is set");
  if (!settings.is_offline) fetched = FromHub(settings, reference, choose);
  if (!absl::IsUnavailable(fetched.status())) return fetched;

  const CachedRepository cache(settings, reference.repository);
  const std::optional<Listing> listing = cache.List(reference.revision);
  if (!listing || choose(listing->files).value_or(std::vector<std::string>()).empty()) {
    return Within(fmt::format("it is not in the cache {:?}, and cannot be downloaded",
                              settings.cache.string()),
                  fetched.status());
  }
  if (!settings.is_offline) {
    spdlog::warn("{}: using the cache's copy, since the hub cannot be reached: {}",
                 reference.repository, MessageOf(fetched.status()));
  }
  return cache.Snapshot(listing->commit);
}

// Returns the text of config.json, or an empty one.
std::string FetchConfig(const Settings& settings, const Reference& reference) {
  const auto choose = [](const Files&) { return std::vector<std::string>{"config.json"}; };
  const absl::StatusOr<fs::path> snapshot = FromHub(settings, reference, choose);
  return snapshot.ok() ? ReadFile(*snapshot / "config.json").value_or("") : "";
}

bool HasPoolingFiles(const fs::path& model_file) {
  return std::ranges::any_of(FoldersAround(model_file), [](const fs::path& folder) {
    std::error_code ignored;
    return exists(folder / "modules.json", ignored) || exists(folder / "1_Pooling", ignored);
  });
}

// An export often leaves out the files of sentence-transformers, which its original has.
void AddBaseModel(const Settings& settings, const fs::path& snapshot, ModelSource& source) {
  const std::optional<std::string> name =
      BaseModelIn(ReadFile(snapshot / "README.md").value_or(""));
  std::error_code ignored;
  if (!name || HasPoolingFiles(source.place) || !exists(snapshot / "tokenizer.json", ignored))
    return;
  const absl::StatusOr<Reference> base = Reference::Parse(*name);
  if (!base.ok()) return;
  bool has_files = false;
  const absl::StatusOr<fs::path> folder = GetSnapshot(settings, *base, [&](const Files& files) {
    has_files = !PoolingFiles(files).empty();
    return PoolingFiles(files);
  });
  if (!folder.ok()) {
    spdlog::warn("{}: no pooling files come from its base model, {}: {}", source.name, *name,
                 MessageOf(folder.status()));
  } else if (has_files) {
    source.base_folder = *folder;
    source.base_name = *name;
  }
}

absl::StatusOr<ModelSource> DownloadModel(const std::string& name, std::string_view text) {
  RAGTIME_ASSIGN_OR_RETURN(const Reference reference, Reference::Parse(text));
  RAGTIME_ASSIGN_OR_RETURN(const Settings settings, Settings::FromEnvironment());
  std::string onnx_file, decoder_file;
  std::optional<Files> without_onnx;
  const auto choose = [&](const Files& files) -> absl::StatusOr<std::vector<std::string>> {
    if (!HasOnnxFile(files)) without_onnx = files;
    RAGTIME_ASSIGN_OR_RETURN(onnx_file, ChooseOnnxFile(reference, files));
    std::vector<std::string> wanted = FilesOfModel(onnx_file, files);
    // An encoder that is asked for by its own name comes alone.
    const bool is_pair = reference.variant.find("encoder_model") == std::string::npos;
    decoder_file = is_pair ? MergedDecoderBeside(onnx_file).string() : "";
    if (!files.contains(decoder_file)) decoder_file.clear();
    if (decoder_file.empty()) return wanted;
    for (const std::string& file : FilesOfModel(decoder_file, files)) {
      if (std::ranges::count(wanted, file) == 0) wanted.push_back(file);
    }
    return wanted;
  };
  const absl::StatusOr<fs::path> fetched = GetSnapshot(settings, reference, choose);
  if (without_onnx && absl::IsInvalidArgument(fetched.status())) {
    return NeedsExport(reference, *without_onnx, FetchConfig(settings, reference));
  }
  RAGTIME_ASSIGN_OR_RETURN(const fs::path snapshot, fetched);
  ModelSource source = {.name = name.empty() ? reference.repository : name,
                        .versions = {{1, snapshot / onnx_file}},
                        .decoder = decoder_file.empty() ? "" : snapshot / decoder_file,
                        .place = snapshot / onnx_file};
  spdlog::info("{}: {} at commit {} is in the cache", reference.repository, onnx_file,
               snapshot.filename().string());
  AddBaseModel(settings, snapshot, source);
  return source;
}

}  // namespace

absl::Status DownloadModels(ModelPaths& model_paths) {
  for (const std::string& argument : std::exchange(model_paths.paths, {})) {
    const size_t equals = argument.starts_with(kScheme) ? std::string::npos : argument.find('=');
    const std::string path = argument.substr(equals + 1);
    if (!path.starts_with(kScheme)) {
      model_paths.paths.push_back(argument);
      continue;
    }
    const std::string name = equals == std::string::npos ? "" : argument.substr(0, equals);
    RAGTIME_ASSIGN_OR_RETURN(
        model_paths.downloaded.emplace_back(),
        Within(Quoted(path, 300), DownloadModel(name, path.substr(kScheme.size()))));
  }
  return absl::OkStatus();
}

}  // namespace ragtime::hub
