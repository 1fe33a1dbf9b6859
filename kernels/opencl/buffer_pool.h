#ifndef RAGTIME_KERNELS_OPENCL_BUFFER_POOL_H_
#define RAGTIME_KERNELS_OPENCL_BUFFER_POOL_H_

#include <map>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "kernels/opencl/api.h"

namespace ragtime::opencl {

// A buffer on a device. It may be dropped while commands still use it: only the same queue gets it
// again, and a queue runs its commands in order.
using Memory = std::shared_ptr<std::remove_pointer_t<cl_mem>>;

// Hands out a device's memory within a limit, and keeps what comes back for the next user, since
// drivers wait for the device when they allocate or free. Thread-safe. Buffers keep it alive.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  BufferPool(Owned<cl_context> context, int64_t limit, int64_t most_in_buffer);

  // A buffer for the commands of one queue. With no queue, it is for weights, which every queue
  // reads, and is not kept for reuse. Fails with RESOURCE_EXHAUSTED.
  absl::StatusOr<Memory> Allocate(int64_t bytes, cl_command_queue queue);

  cl_context context() const { return context_.get(); }
  // What the driver has handed out, in use or not.
  int64_t bytes_held() const;

 private:
  absl::StatusOr<Owned<cl_mem>> Create(int64_t bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeBack(Owned<cl_mem> buffer, int64_t bytes, cl_command_queue queue);

  const Owned<cl_context> context_;
  const int64_t limit_;
  const int64_t most_in_buffer_;

  mutable absl::Mutex mutex_;
  // By their queue and their size.
  std::multimap<std::pair<cl_command_queue, int64_t>, Owned<cl_mem>> idle_ ABSL_GUARDED_BY(mutex_);
  int64_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t busy_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_BUFFER_POOL_H_
