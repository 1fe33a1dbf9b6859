// Finding the models that the command line names.

#ifndef RAGTIME_SERVER_DISCOVERY_H_
#define RAGTIME_SERVER_DISCOVERY_H_

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ragtime {

// Where one model lies on disk.
struct ModelSource {
  // Changes whenever one of the model's files does.
  std::string Fingerprint() const;

  std::string name;
  // Each is a file, or a folder in which the configuration names the file. Never empty.
  std::map<int64_t, std::filesystem::path> versions;
  std::filesystem::path config;                 // Empty if there is no config.pbtxt.
  std::map<std::string, std::string> settings;  // From the command line.
  std::map<std::string, std::string> defaults;  // For the keys that no setting gives.
};

// What the command line says about models.
struct Shelves {
  // Looks at the disk afresh.
  absl::StatusOr<std::vector<ModelSource>> Discover() const;

  // "[NAME=]PATH". A path is an ONNX file, one model's folder (from Hugging Face, or with a
  // subfolder for each version), or a folder of either.
  std::vector<std::string> paths;
  std::vector<std::string> settings;  // "NAME.KEY=VALUE"
  // Whether models may come later. Folders may then be empty, and settings name absent models.
  bool may_change = false;
  bool as_written = false;  // Gives every model the setting rewrite=false.
  std::string precision = "fp32";
  std::string device = "cpu";
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_DISCOVERY_H_
