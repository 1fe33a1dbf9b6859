#ifndef RAGTIME_ENGINE_ONNX_EXTERNAL_DATA_H_
#define RAGTIME_ENGINE_ONNX_EXTERNAL_DATA_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/onnx/open_file.h"

namespace ragtime {

// Opens the files in which one model keeps its weights, each of them once.
//
// A model must not be able to read the server's other files. So `location` has to be a relative
// path within the model's folder, and links may lead only to places within that folder or, if the
// model is itself a link, within the folder that it leads to (as in a Hugging Face cache).
class ExternalData {
 public:
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  // Returns the file that the model names as `location`, if it has `length` bytes at `offset`.
  absl::StatusOr<std::shared_ptr<const OpenFile>> Open(const std::string& location, int64_t offset,
                                                       int64_t length);

 private:
  const std::filesystem::path model_;
  std::map<std::filesystem::path, std::shared_ptr<OpenFile>> files_;
};

// Returns the paths at which ExternalData looks for that file, whether or not it exists.
std::vector<std::filesystem::path> ExternalDataPaths(const std::filesystem::path& model,
                                                     const std::string& location);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_EXTERNAL_DATA_H_
