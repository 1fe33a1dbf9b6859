#include "server/repository/disk.h"

#include <algorithm>

#include "base/status.h"

namespace ragtime {

namespace fs = std::filesystem;

bool Disk::Exists(const fs::path& path) {
  std::error_code error;
  const bool exists = fs::exists(path, error);
  Note(path, error);
  return exists;
}

bool Disk::IsFolder(const fs::path& path) {
  std::error_code error;
  const bool is_folder = fs::is_directory(path, error);
  Note(path, error);
  return is_folder;
}

std::optional<bool> Disk::HasEntry(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  Note(path, error);
  if (!fs::status_known(status)) return std::nullopt;
  return fs::exists(status);
}

std::vector<fs::path> Disk::Entries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator i(folder, error); !error && i != end(i); i.increment(error)) {
    if (!i->path().filename().string().starts_with('.')) entries.push_back(i->path());
  }
  Note(folder, error);
  std::ranges::sort(entries);
  return entries;
}

absl::Status Disk::CheckSawAllOf(const fs::path& place) const {
  for (const auto& [path, error] : failures_) {
    const auto [in_path, in_place] = std::ranges::mismatch(path, place);
    if (in_path != path.end() && in_place != place.end()) continue;
    return Error(absl::StatusCode::kUnavailable, "{:?} cannot be read: {}", path.string(),
                 error.message());
  }
  return absl::OkStatus();
}

void Disk::Note(const fs::path& path, std::error_code error) {
  const bool is_absent =
      error == std::errc::no_such_file_or_directory || error == std::errc::not_a_directory;
  if (error && !is_absent) failures_.emplace(path, error);
}

}  // namespace ragtime
