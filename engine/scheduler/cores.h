#ifndef RAGTIME_ENGINE_SCHEDULER_CORES_H_
#define RAGTIME_ENGINE_SCHEDULER_CORES_H_

#include <cstdint>
#include <filesystem>

namespace ragtime {

// How many threads this process can keep busy: its affinity mask, cut to its cgroups' CPU quota.
// Tests pass another `root` for /proc and /sys.
int UsableCores(const std::filesystem::path& root = "/");

// The size of the level 3 cache that one core can use.
int64_t CacheBytes(const std::filesystem::path& root = "/");

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_SCHEDULER_CORES_H_
