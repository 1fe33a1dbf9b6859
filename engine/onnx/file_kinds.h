// Recognises the files that people give in place of a model or its weights, so that an error can
// name the cause and the cure.

#ifndef RAGTIME_ENGINE_ONNX_FILE_KINDS_H_
#define RAGTIME_ENGINE_ONNX_FILE_KINDS_H_

#include <filesystem>
#include <optional>
#include <string_view>

namespace ragtime {

struct FileKind {
  // What the first bytes prove about a file that should hold raw weights.
  enum Evidence {
    kGuess,        // They prove nothing, since weights may start that way too.
    kHeader,       // They are a header, though raw weights may follow it.
    kPlaceholder,  // The file is only what a failed download left behind.
  };

  // Reads the first bytes of the file. Returns nullopt if it does not recognise them.
  static std::optional<FileKind> Of(const std::filesystem::path& path);

  std::string_view description;  // Follows "it is".
  std::string_view cure;
  Evidence evidence = kHeader;
};

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_ONNX_FILE_KINDS_H_
