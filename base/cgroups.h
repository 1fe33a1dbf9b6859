#ifndef RAGTIME_BASE_CGROUPS_H_
#define RAGTIME_BASE_CGROUPS_H_

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace ragtime {

// Returns the folders of this process's cgroups and of all their ancestors, since a limit in any of
// them applies. A container may see only some of these folders. `root` holds /proc and /sys.
inline std::vector<std::filesystem::path> CgroupFolders(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> folders;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // A line is "0::/path" in version 2, and "3:cpu,cpuacct:/path" in version 1.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / fields[1];
    std::filesystem::path group = std::filesystem::path(fields[2]).relative_path();
    for (; !group.empty(); group = group.parent_path()) folders.push_back(mount / group);
    folders.push_back(mount);
  }
  return folders;
}

}  // namespace ragtime

#endif  // RAGTIME_BASE_CGROUPS_H_
