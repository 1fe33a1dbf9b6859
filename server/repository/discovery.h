// Finds the models that the command line names.

#ifndef RAGTIME_SERVER_REPOSITORY_DISCOVERY_H_
#define RAGTIME_SERVER_REPOSITORY_DISCOVERY_H_

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/repository/disk.h"

namespace ragtime {

// Where one model lies on disk.
struct ModelSource {
  // Returns the folder that the configuration's file names are relative to.
  std::filesystem::path OwnFolder() const {
    return has_version_folders ? place : config.parent_path();
  }

  std::string name;
  // Each version is a file, or a folder in which the configuration names the file. The map may be
  // empty.
  std::map<int64_t, std::filesystem::path> versions;
  std::filesystem::path config;                 // Empty if there is no config.pbtxt.
  std::map<std::string, std::string> settings;  // From the command line.
  std::map<std::string, std::string> defaults;  // For the keys that no setting gives.

  // If it is not empty, the version's file is an encoder, and the model generates with this file.
  std::filesystem::path decoder;
  // Whether it is one of the files of such a model's folder. If several such files have one name,
  // none is served under it.
  bool is_part = false;
  std::filesystem::path place;  // The model's file or folder, for messages.
  // Entries of that folder which look like a version, a model or a configuration, but are not read.
  std::vector<std::string> ignored_entries;
  // True if the only version is a model.onnx that was found in a folder. The configuration may name
  // another file there.
  bool file_was_guessed = false;
  bool has_version_folders = false;
  bool from_repository_flag = false;
  bool needs_whole_config = false;
  // If it is not empty, this has the pooling files of the model that this one was made from.
  std::filesystem::path base_folder;
  std::string base_name;
};

// Returns the decoder that Optimum exports beside this encoder, or an empty path for any other
// name. Both may end in the same variant, as encoder_model_int8.onnx does.
std::filesystem::path MergedDecoderBeside(const std::filesystem::path& encoder);

// These return the backend that Triton would choose for a file of this name, or for a version's
// folder that has such a file and no model.onnx. They return nothing for ONNX, and for names that
// Triton does not know.
std::optional<std::string> OtherBackendOfFile(const std::string& name);
std::optional<std::string> OtherBackendOfFolder(const std::filesystem::path& folder);

// What the command line says about models. Thread-safe.
struct ModelPaths {
  // Both read the disk at each call. Discover fails for a path that cannot be read, and Names skips
  // it.
  absl::StatusOr<std::vector<ModelSource>> Discover() const;
  std::set<std::string> Names() const;
  // Afterwards, `disk` knows which folders could not be searched.
  absl::StatusOr<std::vector<ModelSource>> Discover(Disk& disk) const;

  // Returns the settings that are for none of these models.
  std::vector<std::string> UnusedSettings(const std::vector<ModelSource>& sources) const;

  // "[NAME=]PATH". A path is an ONNX file, one model's folder (from Hugging Face, or with a
  // subfolder for each version), or a folder of either.
  std::vector<std::string> paths;
  std::vector<ModelSource> downloaded;    // From a hub. They do not change while the server runs.
  std::vector<std::string> repositories;  // From --model-repository. Only subfolders are models.
  // The models to load at start, if not all.
  std::optional<std::set<std::string>> start_with;
  std::string config_name;  // Puts configs/NAME.pbtxt, where it exists, before config.pbtxt.
  bool needs_whole_config = false;    // Refuses a model whose inputs or outputs are not listed.
  std::vector<std::string> settings;  // "NAME.KEY=VALUE"
  // Whether models may be loaded later. Folders may then be empty, and settings may name absent
  // models.
  bool may_change = false;
  bool as_written = false;  // Gives every model the setting rewrite=false.
  std::string precision = "fp32";
  std::string device = "cpu";
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_DISCOVERY_H_
