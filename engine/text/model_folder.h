#ifndef RAGTIME_ENGINE_TEXT_MODEL_FOLDER_H_
#define RAGTIME_ENGINE_TEXT_MODEL_FOLDER_H_

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "engine/json/reader.h"

namespace ragtime::text {

// The files that Hugging Face's libraries keep around a model's ONNX file.
class ModelFolder {
 public:
  // It is told of each path before that is looked at, whether or not a file is there.
  using Watch = std::function<void(const std::filesystem::path&)>;

  // A file is taken from the first of the `folders` that has it.
  ModelFolder(std::vector<std::filesystem::path> folders, Watch watch)
      : folders_(std::move(folders)), watch_(std::move(watch)) {}

  // Returns an empty path if there is no such file.
  std::filesystem::path Find(const std::filesystem::path& name) const;
  // Hands the file's JSON to `read`, or null if there is no such file. Errors name the file.
  absl::Status ReadJson(const std::filesystem::path& name,
                        absl::FunctionRef<void(JsonValue)> read) const;

 private:
  const std::vector<std::filesystem::path> folders_;
  const Watch watch_;
};

}  // namespace ragtime::text

#endif  // RAGTIME_ENGINE_TEXT_MODEL_FOLDER_H_
