// Finding the models that the command line names.

#ifndef RAGTIME_SERVER_REPOSITORY_DISCOVERY_H_
#define RAGTIME_SERVER_REPOSITORY_DISCOVERY_H_

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ragtime {

// Where one model lies on disk.
struct ModelSource {
  std::string name;
  // Each is a file, or a folder in which the configuration names the file. There may be none.
  std::map<int64_t, std::filesystem::path> versions;
  std::filesystem::path config;                 // Empty if there is no config.pbtxt.
  std::map<std::string, std::string> settings;  // From the command line.
  std::map<std::string, std::string> defaults;  // For the keys that no setting gives.

  std::filesystem::path place;  // The model's file or folder, for messages.
  // Entries of that folder which look like a version, a model or a configuration, but are not read.
  std::vector<std::string> passed_over;
  // The one version is a model.onnx that was found in a folder. The configuration may name another.
  bool file_was_guessed = false;
  bool has_version_folders = false;
  bool from_repository_flag = false;
  bool needs_whole_config = false;
};

// The backend to which Triton gives a file of this name, or a version's folder with such a file and
// no model.onnx. Nothing for ONNX, and for names that mean nothing to Triton.
std::optional<std::string> OtherBackendOfFile(const std::string& name);
std::optional<std::string> OtherBackendOfFolder(const std::filesystem::path& folder);

// What the command line says about models. Thread-safe.
struct ModelPaths {
  // These two look at the disk afresh. The second leaves out a path that cannot be read.
  absl::StatusOr<std::vector<ModelSource>> Discover() const;
  std::set<std::string> Names() const;

  // The settings that are for none of these models.
  std::vector<std::string> UnusedSettings(const std::vector<ModelSource>& sources) const;

  // "[NAME=]PATH". A path is an ONNX file, one model's folder (from Hugging Face, or with a
  // subfolder for each version), or a folder of either.
  std::vector<std::string> paths;
  std::vector<std::string> repositories;  // Triton's: only their subfolders are models.
  // The models to load at start, if not all.
  std::optional<std::set<std::string>> start_with;
  std::string config_name;  // Puts configs/NAME.pbtxt, where it exists, before config.pbtxt.
  bool needs_whole_config = false;    // Refuses a model whose inputs or outputs are not listed.
  std::vector<std::string> settings;  // "NAME.KEY=VALUE"
  // Whether models may come later. Folders may then be empty, and settings name absent models.
  bool may_change = false;
  bool as_written = false;  // Gives every model the setting rewrite=false.
  std::string precision = "fp32";
  std::string device = "cpu";
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_DISCOVERY_H_
