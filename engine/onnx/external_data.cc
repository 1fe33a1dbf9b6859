#include "engine/onnx/external_data.h"

#include <algorithm>

#include "base/status.h"
#include "engine/onnx/file_kinds.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& folder, const fs::path& file) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

bool StaysInside(const fs::path& relative) {
  return !relative.empty() && !relative.is_absolute() && *relative.begin() != "..";
}

// Whether the file exists, and the way from the folder to it passes no link.
bool IsPlainlyIn(fs::path folder, const fs::path& relative) {
  std::error_code error;
  return std::ranges::all_of(relative, [&](const fs::path& part) {
    const fs::file_status status = fs::symlink_status(folder /= part, error);
    return fs::exists(status) && !fs::is_symlink(status);
  });
}

absl::StatusOr<fs::path> Resolve(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (!StaysInside(relative)) return Invalid("it is outside the model's folder");
  // A folder behind /proc/PID/root, as KServe gives for oci:// models, has no canonical name here.
  if (IsPlainlyIn(model.parent_path(), relative)) return model.parent_path() / relative;
  std::error_code error;
  const fs::path named_folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  fs::path file = fs::canonical(named_folder / relative, error);
  if (error) file = fs::canonical(real_folder / relative, error);
  if (error) return Invalid("{}; it belongs beside the model's file", error.message());
  if (!IsWithin(named_folder, file) && !IsWithin(real_folder, file)) {
    return Invalid("it links to a file outside the model's folder");
  }
  return file;
}

absl::Status CheckRange(const fs::path& path, int64_t offset, int64_t length) {
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error) return Invalid("{}", error.message());
  const bool fits = offset >= 0 && offset <= size && length <= size - offset;
  // Small weights would fit into the wrong file too, and be read as nonsense.
  if (const std::optional<FileKind> kind = FileKind::Of(path)) {
    const bool reads_header = kind->evidence == FileKind::kHeader && offset == 0 && length > 0;
    if (!fits || reads_header || kind->evidence == FileKind::kPlaceholder) {
      return Invalid("it is {}: {}", kind->description, kind->cure);
    }
  }
  if (!fits) {
    return Invalid(
        "{} bytes at offset {} are outside its {} bytes; it may have been cut short, or belong to "
        "another export",
        length, offset, size);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<const OpenFile>> ExternalData::Open(const std::string& location,
                                                                   int64_t offset, int64_t length) {
  RAGTIME_ASSIGN_OR_RETURN(const fs::path path, Resolve(model_, location));
  RAGTIME_RETURN_IF_ERROR(CheckRange(path, offset, length));
  std::shared_ptr<OpenFile>& file = files_[path];
  if (file == nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(file, Within("it cannot be read", OpenFile::Open(path)));
    // A model may have a file for each weight, and the server needs its descriptors for clients.
    constexpr size_t kMostOpen = 16;
    if (files_.size() > kMostOpen) file->Close();
  }
  return file;
}

std::vector<fs::path> ExternalDataPaths(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (!StaysInside(relative)) return {};
  std::error_code ignored;
  return {model.parent_path() / relative, fs::canonical(model, ignored).parent_path() / relative};
}

}  // namespace ragtime
