#include "server/discovery.h"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <optional>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "engine/model/settings.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFile = "model.onnx";
constexpr std::string_view kConfigFile = "config.pbtxt";

// Files may vanish at any moment, so these questions never throw.
bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// In order. Hidden ones, such as Kubernetes' "..data", are no models.
std::vector<fs::path> Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator i(folder, error); !error && i != end(i); i.increment(error)) {
    if (!i->path().filename().string().starts_with('.')) entries.push_back(i->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::optional<int64_t> VersionOf(const fs::path& folder) {
  int64_t version = 0;
  if (!absl::SimpleAtoi(folder.filename().string(), &version) || version < 0) return std::nullopt;
  return version;
}

ModelSource NamedAfter(const fs::path& folder, std::map<int64_t, fs::path> versions) {
  const fs::path config = folder / kConfigFile;
  return {folder.has_filename() ? folder.filename() : "model", std::move(versions),
          Exists(config) ? config : ""};
}

// A model.onnx is named after its model's folder, which may be a few levels up.
ModelSource FromFile(const fs::path& file) {
  if (file.filename() != kModelFile) return {file.stem(), {{1, file}}};
  fs::path folder = file.parent_path();
  if (folder.filename() == "onnx") folder = folder.parent_path();
  if (folder.parent_path().filename() == "snapshots") {  // models--OWNER--NAME/snapshots/COMMIT
    const std::string cached = folder.parent_path().parent_path().filename();
    const size_t dashes = cached.rfind("--");
    return {dashes == std::string::npos ? cached : cached.substr(dashes + 2), {{1, file}}};
  }
  const std::optional<int64_t> version = VersionOf(folder);
  return NamedAfter(version ? folder.parent_path() : folder, {{version.value_or(1), file}});
}

// Nothing unless the folder is one model's.
std::optional<ModelSource> FromFolder(const fs::path& folder) {
  std::string commit;
  std::ifstream(folder / "refs/main") >> commit;
  const fs::path top = commit.empty() ? folder : folder / "snapshots" / commit;
  for (const fs::path& file : {top / kModelFile, top / "onnx" / kModelFile}) {
    if (Exists(file)) return FromFile(file);
  }
  std::map<int64_t, fs::path> versions;
  for (const fs::path& entry : Entries(folder)) {
    const std::optional<int64_t> version = VersionOf(entry);
    if (version &&
        (Exists(entry / kModelFile) || (Exists(folder / kConfigFile) && IsFolder(entry)))) {
      versions[*version] = entry;
    }
  }
  return versions.empty() ? std::nullopt : std::optional(NamedAfter(folder, versions));
}

std::vector<ModelSource> FromPath(const fs::path& path) {
  if (!IsFolder(path)) return {FromFile(path)};
  if (const std::optional<ModelSource> one = FromFolder(path)) return {*one};
  std::vector<ModelSource> sources;
  for (const fs::path& entry : Entries(path)) {
    if (!IsFolder(entry)) {
      if (entry.extension() == ".onnx") sources.push_back(FromFile(entry));
    } else if (const std::optional<ModelSource> one = FromFolder(entry)) {
      sources.push_back(*one);
    }
  }
  return sources;
}

absl::StatusOr<std::vector<ModelSource>> FromArgument(const std::string& argument,
                                                      bool may_be_empty) {
  const size_t equals = Exists(argument) ? std::string::npos : argument.find('=');
  const std::string given = argument.substr(equals + 1);
  if (!Exists(given)) return Invalid("{:?} does not exist", given);
  const fs::path path = fs::absolute(given).lexically_normal();
  std::vector<ModelSource> sources = FromPath(path.has_filename() ? path : path.parent_path());
  if (sources.empty() && !may_be_empty) {
    return Invalid(
        "{:?} holds no NAME.onnx, model.onnx, onnx/model.onnx or NAME/VERSION/model.onnx", given);
  }
  if (equals == std::string::npos || sources.empty()) return sources;
  if (equals == 0 || sources.size() > 1) {
    return Invalid("{:?} must give one name to one model", argument);
  }
  sources[0].name = argument.substr(0, equals);
  return sources;
}

absl::Status ApplySetting(const std::string& setting, bool may_name_none,
                          std::vector<ModelSource>& sources) {
  // Names may hold dots, so the longest that fits is the one that is meant.
  ModelSource* named = nullptr;
  for (ModelSource& source : sources) {
    if (!setting.starts_with(source.name + ".")) continue;
    if (named == nullptr || source.name.size() > named->name.size()) named = &source;
  }
  const size_t equals = setting.rfind('=');
  if (named == nullptr && may_name_none && equals != std::string::npos) return absl::OkStatus();
  if (named == nullptr || equals == std::string::npos || equals <= named->name.size()) {
    return Invalid("setting {:?} is not NAME.KEY=VALUE with the name of a model", setting);
  }
  named->settings[setting.substr(0, equals).substr(named->name.size() + 1)] =
      setting.substr(equals + 1);
  return Within(named->name, Settings::Parse(named->settings).status());
}

void AddStamps(const fs::path& path, int depth, std::string& stamps) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return;
  stamps += fmt::format("{} {} {} {}.{}\n", path.string(), file.st_ino, file.st_size,
                        file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  if (depth == 0) return;
  for (const fs::path& entry : Entries(path)) AddStamps(entry, depth - 1, stamps);
}

}  // namespace

std::string ModelSource::Fingerprint() const {
  std::string stamps;
  AddStamps(config, 0, stamps);
  for (const auto& [version, path] : versions) {
    AddStamps(path, 2, stamps);
    if (IsFolder(path)) continue;
    // Exporters put external weights into NAME.onnx.data or NAME.onnx_data.
    for (const char* ending : {".data", "_data"}) AddStamps(path.string() + ending, 0, stamps);
  }
  return stamps;
}

absl::StatusOr<std::vector<ModelSource>> Shelves::Discover() const {
  std::vector<ModelSource> all;
  for (const std::string& path : paths) {
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<ModelSource> sources,
                             FromArgument(path, may_change));
    for (const ModelSource& source : sources) {
      if (Quoted(source.name) != '"' + source.name + '"') {
        return Invalid("{} cannot name a model; give it another name with NAME=PATH",
                       Quoted(source.name));
      }
      if (const auto twin = std::ranges::find(all, source.name, &ModelSource::name);
          twin != all.end()) {
        return Invalid("{:?} and {:?} are both named {:?}; rename one with NAME=PATH",
                       twin->versions.begin()->second.string(),
                       source.versions.begin()->second.string(), source.name);
      }
      all.push_back(source);
    }
  }
  for (ModelSource& source : all) {
    source.defaults = {{"device", device}, {"precision", precision}};
    if (as_written) source.settings["rewrite"] = "false";
  }
  for (const std::string& setting : settings) {
    RAGTIME_RETURN_IF_ERROR(ApplySetting(setting, may_change, all));
  }
  return all;
}

}  // namespace ragtime
