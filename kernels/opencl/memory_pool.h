#ifndef RAGTIME_KERNELS_OPENCL_MEMORY_POOL_H_
#define RAGTIME_KERNELS_OPENCL_MEMORY_POOL_H_

#include <map>
#include <memory>
#include <tuple>

#include "absl/synchronization/mutex.h"
#include "kernels/opencl/catalog.h"
#include "kernels/opencl/memory.h"

namespace ragtime::opencl {

// Hands out a device's memory within a limit, and keeps what comes back for the next user, since
// drivers wait for the device when they allocate or free. Thread-safe. Its memory keeps it alive.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(Owned<cl_context> context, const DeviceInfo& device, int64_t limit);

  // Memory for the commands of one queue. With no queue, it is for weights, which every queue
  // reads, and is not kept for reuse. With `texels` it is an image, unless the device has none that
  // large. Fails with RESOURCE_EXHAUSTED.
  absl::StatusOr<Memory> Allocate(int64_t bytes, cl_command_queue queue,
                                  std::optional<Storage> texels = std::nullopt);

  cl_context context() const { return context_.get(); }
  // What the driver has handed out, in use or not.
  int64_t bytes_held() const;

 private:
  struct Request {
    int64_t bytes;
    std::optional<Storage> texels;
    int64_t width = 0;  // These two are for an image, in texels.
    int64_t height = 0;
  };
  // The queue, the kind of memory, and its bytes.
  using Key = std::tuple<cl_command_queue, std::optional<Storage>, int64_t>;

  std::optional<Request> ImageOf(int64_t bytes, Storage texels) const;
  absl::StatusOr<Allocation> Create(const Request& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeBack(Allocation allocation, cl_command_queue queue);

  const Owned<cl_context> context_;
  const DeviceInfo device_;
  const int64_t limit_;

  mutable absl::Mutex mutex_;
  std::multimap<Key, Allocation> idle_ ABSL_GUARDED_BY(mutex_);
  int64_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t busy_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_MEMORY_POOL_H_
