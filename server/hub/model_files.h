// Which of a repository's files make up a model.

#ifndef RAGTIME_SERVER_HUB_MODEL_FILES_H_
#define RAGTIME_SERVER_HUB_MODEL_FILES_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/hub/reference.h"

namespace ragtime::hub {

using Files = std::set<std::string>;

bool HasOnnxFile(const Files& files);
// Returns an error with the commands that export the model. `config` is the text of its
// config.json.
absl::Status NeedsExport(const Reference& reference, const Files& files, const std::string& config);

// Returns the ONNX file that the reference means. An error lists the variants.
absl::StatusOr<std::string> ChooseOnnxFile(const Reference& reference, const Files& files);

// These return files in the order in which to download them. The last is the one that says that
// the others are there too, in a cache that cannot be compared with the hub.
std::vector<std::string> FilesOfModel(const std::string& onnx_file, const Files& files);
// The files of sentence-transformers. It returns none unless they say how to pool.
std::vector<std::string> PoolingFiles(const Files& files);

// Returns the repository that a model's card names as its base_model, if it names just one.
std::optional<std::string> BaseModelIn(const std::string& card);

}  // namespace ragtime::hub

#endif  // RAGTIME_SERVER_HUB_MODEL_FILES_H_
