#include "server/memory/shares.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "base/cgroups.h"
#include "engine/scheduler/thread_pool.h"

namespace ragtime {

int64_t DefaultMaxMemory(const std::filesystem::path& root) {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4 * 3;
  for (const std::filesystem::path& folder : CgroupFolders(root)) {
    // Past memory.high, the kernel stalls the process instead of killing it.
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      int64_t limit =
          0;  // It is "max" in version 2, and nearly 2^63 in version 1, if there is none.
      if (std::ifstream(folder / name) >> limit) bytes = std::min(bytes, limit / 10 * 9);
    }
  }
  return bytes;
}

MemoryShares MemoryShares::Of(int64_t max_memory, int threads) {
  constexpr int64_t kMiB = 1 << 20;
  constexpr int64_t kProgram = 32 * kMiB;  // For code, stacks, metrics and the log.
  MemoryShares shares = {
      .total = max_memory,
      .arena = std::min(max_memory / 16 / threads, kUsualArenaBytes) / kHugePage * kHugePage,
      .grpc_connections = std::min(max_memory / 20, 1024 * kMiB),
      .grpc_calls = std::min(max_memory / 32, 256 * kMiB),
      .http_connections = std::min(max_memory / 64, 256 * kMiB),
      .free_heap = std::min(max_memory / 32, 1024 * kMiB)};
  shares.pool = max_memory - kProgram - 2 * shares.arena * threads - shares.grpc_connections -
                shares.grpc_calls - shares.http_connections - shares.free_heap;
  return shares;
}

}  // namespace ragtime
