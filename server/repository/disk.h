#ifndef RAGTIME_SERVER_REPOSITORY_DISK_H_
#define RAGTIME_SERVER_REPOSITORY_DISK_H_

#include <filesystem>
#include <map>
#include <optional>
#include <system_error>
#include <vector>

#include "absl/status/status.h"

namespace ragtime {

// Looks at files and folders, which may vanish at any moment. What cannot be read counts as absent,
// but the failure is kept, so that the caller can tell a model that is gone from one that is
// hidden by an I/O error or a lack of descriptors.
class Disk {
 public:
  bool Exists(const std::filesystem::path& path);
  bool IsFolder(const std::filesystem::path& path);
  // Unlike Exists, this counts a dangling symbolic link, and returns nothing if the look fails.
  std::optional<bool> HasEntry(const std::filesystem::path& path);
  // Returns a folder's entries, sorted. Hidden ones, such as Kubernetes' "..data", are left out.
  std::vector<std::filesystem::path> Entries(const std::filesystem::path& folder);

  // Fails, with the cause, if a look at this place, or at anything above or below it, has failed.
  absl::Status CheckSawAllOf(const std::filesystem::path& place) const;

 private:
  void Note(const std::filesystem::path& path, std::error_code error);

  std::map<std::filesystem::path, std::error_code> failures_;
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_REPOSITORY_DISK_H_
