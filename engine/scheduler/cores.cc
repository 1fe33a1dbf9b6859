#include "engine/scheduler/cores.h"

#include <omp.h>

#include <algorithm>
#include <fstream>

#include "base/cgroups.h"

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
  for (const std::filesystem::path& folder : CgroupFolders(root)) {
    std::ifstream both(folder / "cpu.max");
    std::ifstream quota(folder / "cpu.cfs_quota_us");
    std::ifstream period(folder / "cpu.cfs_period_us");
    limit(both, both);
    limit(quota, period);
  }
  return static_cast<int>(cores);
}

// On AMD's CPUs, glibc's sysconf gives the sum over all of a socket's separate caches.
int64_t CacheBytes(const std::filesystem::path& root) {
  constexpr int64_t kUsualBytes = 32 << 20;  // Not every system reports a size.
  int64_t kibibytes = 0;                     // The file has a text such as "32768K".
  std::ifstream(root / "sys/devices/system/cpu/cpu0/cache/index3/size") >> kibibytes;
  return kibibytes > 0 ? kibibytes << 10 : kUsualBytes;
}

}  // namespace ragtime
