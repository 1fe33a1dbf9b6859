#include "engine/scheduler/cores.h"

#include <omp.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace ragtime {

// A quota is rounded down: a thread that is throttled in the middle of a loop holds up the others.
int UsableCores(const std::filesystem::path& root) {
  int64_t cores = omp_get_num_procs();
  const auto limit = [&](std::istream& quota_from, std::istream& period_from) {
    int64_t quota = 0;  // "max" or -1 if there is none.
    int64_t period = 0;
    if (quota_from >> quota && period_from >> period && quota > 0 && period > 0) {
      cores = std::clamp<int64_t>(quota / period, 1, cores);
    }
  };

  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "0::/path" in version 2, and "3:cpu,cpuacct:/path" in version 1.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::filesystem::path mount = root / "sys/fs/cgroup" / fields[1];
    for (auto group = std::filesystem::path(fields[2]).relative_path();;
         group = group.parent_path()) {
      std::ifstream both(mount / group / "cpu.max");
      std::ifstream quota(mount / group / "cpu.cfs_quota_us");
      std::ifstream period(mount / group / "cpu.cfs_period_us");
      limit(both, both);
      limit(quota, period);
      if (group.empty()) break;
    }
  }
  return static_cast<int>(cores);
}

}  // namespace ragtime
