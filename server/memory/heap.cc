#include "server/memory/heap.h"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace ragtime {

int64_t ResidentBytes() {
  int64_t total_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> total_pages >> resident_pages;
  return resident_pages * sysconf(_SC_PAGESIZE);
}

// By default, glibc makes eight heaps for each core. Each may keep free memory at its end, where
// malloc_trim does not reach: up to twice the largest block that was ever freed. The usual mmap
// threshold of 16 MiB is not lower because, at 4 MiB, page faults cost PP-OCR 7% of its throughput.
void ConfigureHeap(const MemoryShares& shares, int threads) {
  const int kept = std::max(static_cast<int>(shares.arena), 256 << 10);
  mallopt(M_ARENA_MAX, threads);
  mallopt(M_MMAP_THRESHOLD, kept / 2);
  mallopt(M_TRIM_THRESHOLD, kept);
}

void TrimHeapIfTight(const MemoryShares& shares, int64_t reserved) {
  if (ResidentBytes() + reserved + shares.free_heap > shares.total) malloc_trim(0);
}

}  // namespace ragtime
