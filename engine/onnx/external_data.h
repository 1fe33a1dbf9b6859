#ifndef RAGTIME_ENGINE_ONNX_EXTERNAL_DATA_H_
#define RAGTIME_ENGINE_ONNX_EXTERNAL_DATA_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace ragtime {

// Reads `length` bytes at `offset` of the file that a model names as `location`.
//
// A model must not be able to read the server's other files. So `location` has to be a relative
// path within the model's folder, and links may lead only to places within that folder or, if the
// model is itself a link, within the folder that it leads to (as in a Hugging Face cache).
absl::StatusOr<std::string> ReadExternalData(const std::filesystem::path& model,
                                             const std::string& location, int64_t offset,
                                             int64_t length);

// Returns the paths at which ReadExternalData looks for that file, whether or not it exists.
std::vector<std::filesystem::path> ExternalDataPaths(const std::filesystem::path& model,
                                                     const std::string& location);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_EXTERNAL_DATA_H_
