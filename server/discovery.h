// Finding the models that the command line names.

#ifndef SERVER_DISCOVERY_H_
#define SERVER_DISCOVERY_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/model/settings.h"

namespace ragtime {

struct ModelSource {
  std::string name;
  int64_t version = 1;
  std::filesystem::path file;
  Settings settings;
};

// `paths` are "[NAME=]PATH", and `settings` "NAME.KEY=VALUE". A path is an ONNX file, one model's
// folder (from Hugging Face, or with a subfolder for each version), or a folder of either.
absl::StatusOr<std::vector<ModelSource>> DiscoverModels(const std::vector<std::string>& paths,
                                                        const std::vector<std::string>& settings);

}  // namespace ragtime

#endif  // SERVER_DISCOVERY_H_
