#include "engine/onnx/external_data.h"

#include <algorithm>
#include <fstream>

#include "base/status.h"

namespace ragtime {
namespace {

namespace fs = std::filesystem;

bool IsWithin(const fs::path& folder, const fs::path& file) {
  return !folder.empty() && std::ranges::mismatch(folder, file).in1 == folder.end();
}

absl::StatusOr<fs::path> Resolve(const fs::path& model, const std::string& location) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == "..") {
    return Invalid("it is outside the model's folder");
  }
  std::error_code error;
  const fs::path named_folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  const fs::path real_folder = fs::canonical(model, error).parent_path();
  fs::path file = fs::canonical(named_folder / relative, error);
  if (error) file = fs::canonical(real_folder / relative, error);
  if (error) return Invalid("{}", error.message());
  if (!IsWithin(named_folder, file) && !IsWithin(real_folder, file)) {
    return Invalid("it links to a file outside the model's folder");
  }
  return file;
}

absl::StatusOr<std::string> Read(const fs::path& model, const std::string& location, int64_t offset,
                                 int64_t length) {
  RAGTIME_ASSIGN_OR_RETURN(const fs::path path, Resolve(model, location));
  std::error_code error;
  const auto size = static_cast<int64_t>(fs::file_size(path, error));
  if (error) return Invalid("{}", error.message());
  if (offset < 0 || offset > size || length > size - offset) {
    return Invalid("{} bytes at offset {} are outside its {} bytes", length, offset, size);
  }
  std::string bytes(length, '\0');
  if (!std::ifstream(path, std::ios::binary).seekg(offset).read(bytes.data(), length)) {
    return Invalid("it cannot be read");
  }
  return bytes;
}

}  // namespace

absl::StatusOr<std::string> ReadExternalData(const fs::path& model, const std::string& location,
                                             int64_t offset, int64_t length) {
  return Within(fmt::format("external data {:?}", location), Read(model, location, offset, length));
}

}  // namespace ragtime
