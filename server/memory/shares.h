// How --max-memory is found, and how it is divided.

#ifndef RAGTIME_SERVER_MEMORY_SHARES_H_
#define RAGTIME_SERVER_MEMORY_SHARES_H_

#include <cstdint>
#include <filesystem>

namespace ragtime {

// Returns nine tenths of the cgroup's memory limit, or three quarters of the machine's memory if
// that is less. The kernel charges a cgroup for socket buffers and page tables too, and a machine
// has other processes. Tests pass another `root` for /proc and /sys.
int64_t DefaultMaxMemory(const std::filesystem::path& root = "/");

// With less than this, the program itself would leave no room for a model.
inline constexpr int64_t kLeastMaxMemory = 64 << 20;

// The parts of --max-memory, in bytes. All but the pool are set aside whether or not they are used,
// so that probes and ordinary minibatches never have to ask for memory.
struct MemoryShares {
  static MemoryShares Of(int64_t max_memory, int threads);

  int64_t total;
  int64_t arena;             // For each thread. Its heap may keep as much again, free.
  int64_t grpc_connections;  // For their state and buffers.
  int64_t grpc_calls;        // For open calls, and for bytes that arrive before they are admitted.
  int64_t http_connections;  // For the HTTP, HTTPS and metrics ports together.
  int64_t free_heap;         // For memory that has been freed, but is still resident.
  int64_t pool;              // The rest is for weights and requests.
};

}  // namespace ragtime

#endif  // RAGTIME_SERVER_MEMORY_SHARES_H_
