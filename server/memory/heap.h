// Keeps the memory that glibc's malloc holds on to, after it was freed, within its shares.

#ifndef RAGTIME_SERVER_MEMORY_HEAP_H_
#define RAGTIME_SERVER_MEMORY_HEAP_H_

#include <cstdint>

#include "server/memory/shares.h"

namespace ragtime {

int64_t ResidentBytes();

// To be called before any thread starts.
void ConfigureHeap(const MemoryShares& shares, int threads);

// Returns free memory to the system, unless the process could take `reserved` more bytes and still
// have room. Memory that is returned has to be faulted in again, so a roomy server keeps it.
void TrimHeapIfTight(const MemoryShares& shares, int64_t reserved);

}  // namespace ragtime

#endif  // RAGTIME_SERVER_MEMORY_HEAP_H_
