#include "engine/text/model_folder.h"

#include "base/status.h"

namespace ragtime::text {

namespace fs = std::filesystem;

fs::path ModelFolder::Find(const fs::path& name) const {
  for (const fs::path& folder : folders_) {
    if (watch_) watch_(folder / name);
    // A file that cannot be looked at counts as present, so that reading it gives the error.
    if (std::error_code error; exists(folder / name, error) || error) return folder / name;
  }
  return {};
}

absl::Status ModelFolder::ReadJson(const fs::path& name,
                                   absl::FunctionRef<void(JsonValue)> read) const {
  const std::string quoted = Quoted(name.string());
  RAGTIME_ASSIGN_OR_RETURN(const JsonDocument document,
                           Within(quoted, JsonDocument::ReadConfig(Find(name))));
  read(document.root());
  return Within(quoted, document.status());
}

}  // namespace ragtime::text
