#ifndef RAGTIME_SERVER_HUB_REFERENCE_H_
#define RAGTIME_SERVER_HUB_REFERENCE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace ragtime::hub {

inline constexpr std::string_view kScheme = "hf://";

// A model on the Hugging Face Hub, as the command line names it.
struct Reference {
  // Takes "OWNER/NAME[@REVISION][:VARIANT]".
  static absl::StatusOr<Reference> Parse(std::string_view text);

  std::string repository;  // It is "OWNER/NAME".
  std::string revision = "main";
  std::string variant;  // A word such as "int8", or the path of an ONNX file. It may be empty.
};

// Whether the path is relative, and stays within the folder that it starts in.
bool IsPlainPath(std::string_view path);

}  // namespace ragtime::hub

#endif  // RAGTIME_SERVER_HUB_REFERENCE_H_
