#include "server/repository/discovery.h"

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "engine/model/settings.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFile = "model.onnx";
constexpr std::string_view kEncoderFile = "encoder_model.onnx";
constexpr std::string_view kConfigFile = "config.pbtxt";

std::optional<int64_t> NumberOf(const fs::path& folder) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(folder.filename().string(), &number) || number < 0) return std::nullopt;
  return number;
}

// As in Triton, a version's folder has the plain number for its name: "2", and not "02" or "+2".
std::optional<int64_t> VersionOf(const fs::path& folder) {
  const std::optional<int64_t> number = NumberOf(folder);
  return number && folder.filename() == std::to_string(*number) ? number : std::nullopt;
}

bool HasConfig(Disk& disk, const fs::path& folder) {
  return disk.HasEntry(folder / kConfigFile).value_or(false);
}

// A configuration counts if it is a dangling symbolic link, or if an I/O error hides it. Reading it
// then fails, so the model is never served without it.
bool MayExist(Disk& disk, const fs::path& config) { return disk.HasEntry(config).value_or(true); }

// Whether the folder is a model's in a Triton repository.
bool HasNumberedFolders(Disk& disk, const fs::path& folder) {
  return std::ranges::any_of(disk.Entries(folder), [&](const fs::path& entry) {
    if (!NumberOf(entry) || !disk.IsFolder(entry)) return false;
    return HasConfig(disk, folder) || disk.Exists(entry / kModelFile) ||
           OtherBackendOfFolder(entry);
  });
}

ModelSource NamedAfter(Disk& disk, const fs::path& folder, std::map<int64_t, fs::path> versions) {
  return {.name = folder.has_filename() ? folder.filename() : "model",
          .versions = std::move(versions),
          .config = MayExist(disk, folder / kConfigFile) ? folder / kConfigFile : "",
          .place = folder};
}

// The file's folder may be a few levels down from its model's.
ModelSource NamedAfterFolderOf(Disk& disk, const fs::path& file) {
  ModelSource source = {.versions = {{1, file}}, .place = file};
  fs::path folder = file.parent_path();
  if (folder.filename() == "onnx") folder = folder.parent_path();
  if (folder.parent_path().filename() == "snapshots") {  // models--OWNER--NAME/snapshots/COMMIT
    const std::string cached = folder.parent_path().parent_path().filename();
    const size_t dashes = cached.rfind("--");
    source.name = dashes == std::string::npos ? cached : cached.substr(dashes + 2);
    return source;
  }
  const std::optional<int64_t> version = NumberOf(folder);
  return NamedAfter(disk, version ? folder.parent_path() : folder, {{version.value_or(1), file}});
}

ModelSource FromFile(Disk& disk, const fs::path& file) {
  if (file.filename() == kModelFile) return NamedAfterFolderOf(disk, file);
  return {.name = file.stem(), .versions = {{1, file}}, .place = file};
}

// Finds the model in a folder with a model.onnx or a merged decoder, as Hugging Face and its cache
// have them.
std::optional<ModelSource> FromPlainFolder(Disk& disk, const fs::path& folder) {
  std::string commit;
  std::ifstream(folder / "refs/main") >> commit;
  const fs::path top = commit.empty() ? folder : folder / "snapshots" / commit;
  for (const fs::path& file : {top / kModelFile, top / "onnx" / kModelFile}) {
    if (!disk.Exists(file)) continue;
    ModelSource source = FromFile(disk, file);
    source.file_was_guessed = true;
    return source;
  }
  for (const fs::path& encoder : {top / kEncoderFile, top / "onnx" / kEncoderFile}) {
    const fs::path decoder = MergedDecoderBeside(encoder);
    if (!disk.Exists(decoder)) continue;
    if (!disk.Exists(encoder)) return NamedAfterFolderOf(disk, decoder);
    ModelSource source = NamedAfterFolderOf(disk, encoder);
    source.decoder = decoder;
    return source;
  }
  return std::nullopt;
}

// Reads a model's folder in a Triton repository. The folder may turn out to have no version.
ModelSource FromVersionFolders(Disk& disk, const fs::path& folder) {
  ModelSource source = NamedAfter(disk, folder, {});
  source.has_version_folders = true;
  for (const fs::path& entry : disk.Entries(folder)) {
    const std::string name = absl::AsciiStrToLower(entry.filename().string());
    const bool is_misnamed_config = source.config.empty() && name.starts_with("config.pb");
    const std::optional<int64_t> version = VersionOf(entry);
    if (version && disk.IsFolder(entry)) {
      source.versions[*version] = entry;
    } else if (NumberOf(entry) || name.ends_with(".onnx") || is_misnamed_config) {
      source.ignored_entries.push_back(entry.filename());
    }
  }
  return source;
}

// Returns nothing unless the folder is one model's. Version folders take precedence over a
// model.onnx beside them.
std::optional<ModelSource> FromFolder(Disk& disk, const fs::path& folder) {
  std::optional<ModelSource> plain = FromPlainFolder(disk, folder);
  if (!HasNumberedFolders(disk, folder)) return plain;
  ModelSource versioned = FromVersionFolders(disk, folder);
  if (versioned.versions.empty() && plain) return plain;
  return versioned;
}

std::vector<ModelSource> FromFolderOfModels(Disk& disk, const fs::path& folder, bool with_files) {
  std::vector<ModelSource> sources;
  for (const fs::path& entry : disk.Entries(folder)) {
    if (!disk.IsFolder(entry)) {
      if (with_files && entry.extension() == ".onnx") sources.push_back(FromFile(disk, entry));
    } else if (const std::optional<ModelSource> one = FromFolder(disk, entry)) {
      sources.push_back(*one);
    } else if (HasConfig(disk, entry)) {
      // Git drops empty folders, such as an ensemble's only version.
      sources.push_back(FromVersionFolders(disk, entry));
    }
  }
  return sources;
}

std::vector<ModelSource> FromPath(Disk& disk, const fs::path& path, bool is_one_model) {
  if (!disk.IsFolder(path)) return {FromFile(disk, path)};
  const std::optional<ModelSource> one = FromFolder(disk, path);
  // A stray model.onnx at the top of a Triton repository must not hide the repository's models.
  const auto has_numbered_folders = [](const fs::path& entry) {
    // A subfolder that cannot be read, such as lost+found, is no fault of the model.
    Disk own_disk;
    return HasNumberedFolders(own_disk, entry);
  };
  const bool is_stray = one && one->file_was_guessed && !is_one_model &&
                        std::ranges::any_of(disk.Entries(path), has_numbered_folders);
  const bool has_parts =
      one && !is_one_model && !one->file_was_guessed && !one->has_version_folders;
  if (one && !is_stray && !has_parts) return {*one};
  std::vector<ModelSource> sources = FromFolderOfModels(disk, path, /*with_files=*/true);
  if (!has_parts) return sources;
  // The files of an encoder and a decoder are served under their own names too.
  std::erase_if(sources, [&](const ModelSource& source) { return source.place == one->place; });
  for (ModelSource& source : sources) source.is_part = source.place.extension() == ".onnx";
  sources.insert(sources.begin(), *one);
  return sources;
}

std::string AdviceOnMissing(const std::string& given) {
  if (std::string name;
      RE2::FullMatch(given, R"((?:https://huggingface\.co/)?(\w[\w.-]*/\w[\w.-]*)/?)", &name) &&
      !name.ends_with(".onnx")) {
    return fmt::format(". To download it from the Hugging Face Hub, write hf://{}", name);
  }
  if (given.find("://") == std::string::npos) return "";
  return ". Apart from hf://OWNER/NAME, models are read from local folders only, so copy or mount "
         "it";
}

absl::StatusOr<fs::path> Locate(Disk& disk, const std::string& given) {
  if (!disk.Exists(given)) return Invalid("{:?} does not exist{}", given, AdviceOnMissing(given));
  const fs::path path = fs::absolute(given).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

absl::Status NoModelsIn(Disk& disk, const std::string& given) {
  const std::string problem = fmt::format(
      "{:?} holds no NAME.onnx, model.onnx, onnx/model.onnx or NAME/VERSION/model.onnx", given);
  const std::set<fs::path> of_other_formats = {".bin", ".ckpt", ".gguf",        ".h5",    ".keras",
                                               ".pt",  ".pth",  ".safetensors", ".tflite"};
  for (const fs::path& entry : disk.Entries(given)) {
    if (!of_other_formats.contains(entry.extension())) continue;
    return Invalid(
        "{}. {:?} is not ONNX: export the model, as with `optimum-cli export onnx` or "
        "torch.onnx.export",
        problem, entry.filename().string());
  }
  return Invalid("{}", problem);
}

absl::StatusOr<std::vector<ModelSource>> FromArgument(Disk& disk, const std::string& argument,
                                                      bool may_be_empty) {
  const size_t equals = disk.Exists(argument) ? std::string::npos : argument.find('=');
  const std::string given = argument.substr(equals + 1);
  RAGTIME_ASSIGN_OR_RETURN(const fs::path path, Locate(disk, given));
  std::vector<ModelSource> sources =
      FromPath(disk, path, /*is_one_model=*/equals != std::string::npos);
  if (sources.empty() && !may_be_empty) return NoModelsIn(disk, given);
  if (equals == std::string::npos || sources.empty()) return sources;
  if (equals == 0 || sources.size() > 1) {
    return Invalid("{:?} must give one name to one model", argument);
  }
  sources[0].name = argument.substr(0, equals);
  return sources;
}

absl::StatusOr<std::vector<ModelSource>> FromRepository(Disk& disk, const std::string& given,
                                                        bool may_be_empty) {
  RAGTIME_ASSIGN_OR_RETURN(const fs::path path, Within("--model-repository", Locate(disk, given)));
  std::vector<ModelSource> sources = FromFolderOfModels(disk, path, /*with_files=*/false);
  if (!disk.IsFolder(path) || (sources.empty() && !may_be_empty)) {
    return Invalid(
        "--model-repository: {:?} holds no NAME/VERSION/model.onnx. Give other paths without the "
        "flag",
        given);
  }
  for (ModelSource& source : sources) source.from_repository_flag = true;
  return sources;
}

// Returns the models of each path and each repository.
std::vector<absl::StatusOr<std::vector<ModelSource>>> Search(Disk& disk,
                                                             const ModelPaths& model_paths) {
  std::vector<absl::StatusOr<std::vector<ModelSource>>> found = {model_paths.downloaded};
  for (const std::string& path : model_paths.paths) {
    found.push_back(FromArgument(disk, path, model_paths.may_change));
  }
  for (const std::string& path : model_paths.repositories) {
    found.push_back(FromRepository(disk, path, model_paths.may_change));
  }
  return found;
}

// A name must need no escaping, so that it can stand in logs and errors as it is.
bool CanBeName(const std::string& name) { return Quoted(name) == '"' + name + '"'; }

bool IsFor(const std::string& setting, const ModelSource& source) {
  return setting.starts_with(source.name + ".");
}

absl::Status ApplySetting(const std::string& setting, bool may_name_none,
                          std::vector<ModelSource>& sources) {
  // Names may hold dots, so the longest that fits is the one that is meant.
  ModelSource* named = nullptr;
  for (ModelSource& source : sources) {
    if (!IsFor(setting, source)) continue;
    if (named == nullptr || source.name.size() > named->name.size()) named = &source;
  }
  const size_t equals = setting.rfind('=');
  if (named == nullptr && may_name_none && equals != std::string::npos) return absl::OkStatus();
  if (named == nullptr || equals == std::string::npos || equals <= named->name.size()) {
    return Invalid("setting {:?} is not NAME.KEY=VALUE with the name of a model", setting);
  }
  const std::string key = setting.substr(0, equals).substr(named->name.size() + 1);
  named->settings[key] = setting.substr(equals + 1);
  return Within(named->name, Settings::Parse(named->settings).status());
}

// The names that Triton gives to its other backends' files.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kOtherBackends = {{
    {"model.savedmodel", "tensorflow"},
    {"model.graphdef", "tensorflow"},
    {"model.plan", "tensorrt"},
    {"model.xml", "openvino"},
    {"model.pt", "pytorch"},
    {"model.pt2", "pytorch"},
    {"model.py", "python"},
}};

}  // namespace

fs::path MergedDecoderBeside(const fs::path& encoder) {
  constexpr std::string_view kStart = "encoder_model";
  const std::string name = encoder.filename();
  if (!name.starts_with(kStart)) return {};
  return encoder.parent_path() / ("decoder_model_merged" + name.substr(kStart.size()));
}

std::optional<std::string> OtherBackendOfFile(const std::string& name) {
  for (const auto& [file, backend] : kOtherBackends) {
    if (fs::path(name).extension() == fs::path(file).extension()) return std::string(backend);
  }
  return std::nullopt;
}

std::optional<std::string> OtherBackendOfFolder(const fs::path& folder) {
  Disk disk;
  if (disk.Exists(folder / kModelFile)) return std::nullopt;
  for (const auto& [file, backend] : kOtherBackends) {
    if (disk.Exists(folder / file)) return std::string(backend);
  }
  return std::nullopt;
}

std::set<std::string> ModelPaths::Names() const {
  Disk disk;
  std::set<std::string> names;
  for (const absl::StatusOr<std::vector<ModelSource>>& sources : Search(disk, *this)) {
    if (!sources.ok()) continue;
    for (const ModelSource& source : *sources) {
      if (CanBeName(source.name)) names.insert(source.name);
    }
  }
  return names;
}

std::vector<std::string> ModelPaths::UnusedSettings(const std::vector<ModelSource>& sources) const {
  std::vector<std::string> unused;
  for (const std::string& setting : settings) {
    const auto takes_it = [&](const ModelSource& source) { return IsFor(setting, source); };
    if (std::ranges::none_of(sources, takes_it)) unused.push_back(setting);
  }
  return unused;
}

absl::StatusOr<std::vector<ModelSource>> ModelPaths::Discover() const {
  Disk disk;
  return Discover(disk);
}

absl::StatusOr<std::vector<ModelSource>> ModelPaths::Discover(Disk& disk) const {
  std::vector<ModelSource> all;
  std::set<std::string> shared_names;
  for (const absl::StatusOr<std::vector<ModelSource>>& sources : Search(disk, *this)) {
    RAGTIME_RETURN_IF_ERROR(sources.status());
    for (const ModelSource& source : *sources) {
      if (!CanBeName(source.name)) {
        return Invalid("{} cannot name a model; give it another name with NAME=PATH",
                       Quoted(source.name));
      }
      if (const auto duplicate = std::ranges::find(all, source.name, &ModelSource::name);
          duplicate != all.end()) {
        if (source.is_part && duplicate->is_part) {
          shared_names.insert(source.name);
          continue;
        }
        return Invalid("{:?} and {:?} are both named {:?}; rename one with NAME=PATH",
                       duplicate->place.string(), source.place.string(), source.name);
      }
      all.push_back(source);
    }
  }
  std::erase_if(all, [&](const ModelSource& source) { return shared_names.contains(source.name); });
  for (ModelSource& source : all) {
    source.defaults = {{"device", device}, {"precision", precision}};
    if (as_written) source.settings["rewrite"] = "false";
    source.needs_whole_config = needs_whole_config;
    const fs::path chosen = source.place / "configs" / (config_name + ".pbtxt");
    if (!config_name.empty() && MayExist(disk, chosen)) source.config = chosen;
  }
  for (const std::string& setting : settings) {
    RAGTIME_RETURN_IF_ERROR(ApplySetting(setting, may_change, all));
  }
  return all;
}

}  // namespace ragtime
