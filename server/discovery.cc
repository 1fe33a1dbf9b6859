#include "server/discovery.h"

#include <algorithm>
#include <fstream>
#include <optional>

#include "absl/strings/numbers.h"
#include "base/status.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelFile = "model.onnx";

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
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

// A model.onnx is named after its model's folder, which may be a few levels up.
ModelSource SourceOf(const fs::path& file) {
  ModelSource source = {.name = file.stem(), .file = file};
  if (file.filename() != kModelFile) return source;
  fs::path folder = file.parent_path();
  if (folder.filename() == "onnx") folder = folder.parent_path();
  if (folder.parent_path().filename() == "snapshots") {  // models--OWNER--NAME/snapshots/COMMIT
    const std::string cached = folder.parent_path().parent_path().filename();
    const size_t dashes = cached.rfind("--");
    folder = dashes == std::string::npos ? cached : cached.substr(dashes + 2);
  } else if (const std::optional<int64_t> version = VersionOf(folder)) {
    source.version = *version;
    folder = folder.parent_path();
  }
  if (folder.has_filename()) source.name = folder.filename();
  return source;
}

// The file to load, if `path` is one model.
std::optional<fs::path> FileOf(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) {
    return path.extension() == ".onnx" ? std::optional(path) : std::nullopt;
  }
  std::string commit;
  std::ifstream(path / "refs/main") >> commit;
  const fs::path folder = commit.empty() ? path : path / "snapshots" / commit;
  for (const fs::path& file : {folder / kModelFile, folder / "onnx" / kModelFile}) {
    if (Exists(file)) return file;
  }
  fs::path highest;
  for (const fs::path& entry : Entries(path)) {
    if (VersionOf(entry) > VersionOf(highest) && Exists(entry / kModelFile)) highest = entry;
  }
  return highest.empty() ? std::nullopt : std::optional(highest / kModelFile);
}

absl::StatusOr<std::vector<ModelSource>> Discover(const std::string& argument) {
  const size_t equals = Exists(argument) ? std::string::npos : argument.find('=');
  const std::string given = argument.substr(equals + 1);
  if (!Exists(given)) return Invalid("{:?} does not exist", given);
  const fs::path path = fs::absolute(given).lexically_normal();

  std::vector<ModelSource> sources;
  if (const std::optional<fs::path> file = fs::is_directory(path) ? FileOf(path) : path) {
    sources.push_back(SourceOf(*file));
  } else {
    for (const fs::path& entry : Entries(path)) {
      if (const std::optional<fs::path> inner = FileOf(entry)) sources.push_back(SourceOf(*inner));
    }
  }
  if (sources.empty()) {
    return Invalid(
        "{:?} holds no NAME.onnx, model.onnx, onnx/model.onnx or NAME/VERSION/model.onnx", given);
  }
  if (equals == std::string::npos) return sources;
  if (equals == 0 || sources.size() > 1)
    return Invalid("{:?} must give one name to one model", argument);
  sources[0].name = argument.substr(0, equals);
  return sources;
}

absl::Status ApplySettings(const std::vector<std::string>& settings,
                           std::vector<ModelSource>& sources) {
  std::map<std::string, std::map<std::string, std::string>> pairs;
  for (const std::string& setting : settings) {
    // Names may hold dots, so the longest that fits is the one that is meant.
    std::string name;
    for (const ModelSource& source : sources) {
      if (setting.starts_with(source.name + ".")) name = std::max(name, source.name);
    }
    const size_t equals = setting.rfind('=');
    if (name.empty() || equals == std::string::npos || equals <= name.size()) {
      return Invalid("setting {:?} is not NAME.KEY=VALUE with the name of a model", setting);
    }
    pairs[name][setting.substr(0, equals).substr(name.size() + 1)] = setting.substr(equals + 1);
  }
  for (ModelSource& source : sources) {
    RAGTIME_ASSIGN_OR_RETURN(source.settings,
                             Within(source.name, Settings::Parse(pairs[source.name])));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<ModelSource>> DiscoverModels(const std::vector<std::string>& paths,
                                                        const std::vector<std::string>& settings) {
  std::vector<ModelSource> all;
  for (const std::string& path : paths) {
    RAGTIME_ASSIGN_OR_RETURN(const std::vector<ModelSource> sources, Discover(path));
    for (const ModelSource& source : sources) {
      if (Quoted(source.name) != '"' + source.name + '"') {
        return Invalid("{} cannot name a model; give it another name with NAME=PATH",
                       Quoted(source.name));
      }
      if (const auto twin = std::ranges::find(all, source.name, &ModelSource::name);
          twin != all.end()) {
        return Invalid("{:?} and {:?} are both named {:?}; rename one with NAME=PATH",
                       twin->file.string(), source.file.string(), source.name);
      }
      all.push_back(source);
    }
  }
  RAGTIME_RETURN_IF_ERROR(ApplySettings(settings, all));
  return all;
}

}  // namespace ragtime
