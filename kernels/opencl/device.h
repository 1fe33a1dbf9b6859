#ifndef RAGTIME_KERNELS_OPENCL_DEVICE_H_
#define RAGTIME_KERNELS_OPENCL_DEVICE_H_

#include <map>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "kernels/opencl/catalog.h"
#include "kernels/opencl/memory_pool.h"
#include "kernels/opencl/program.h"

namespace ragtime::opencl {

class Stream;

using Queue = std::shared_ptr<std::remove_pointer_t<cl_command_queue>>;

// One device, with the memory and the compiled programs that its streams share. Thread-safe.
class Device : public std::enable_shared_from_this<Device> {
 public:
  static absl::StatusOr<std::shared_ptr<Device>> Open(const DeviceInfo& info, int64_t memory_limit);

  Device(DeviceInfo info, std::shared_ptr<MemoryPool> pool);
  ~Device();

  const DeviceInfo& info() const { return info_; }
  MemoryPool& pool() { return *pool_; }

  // A stream that nobody else has until the pointer is dropped. It is the one that came back last,
  // or else a new one.
  absl::StatusOr<std::shared_ptr<Stream>> BorrowStream();

  // Compiles the program the first time. The result lives as long as the device.
  absl::StatusOr<cl_program> Compiled(const Program& program);

 private:
  absl::StatusOr<Queue> QueueForNewStream();
  absl::StatusOr<Owned<cl_program>> Compile(const Program& program) const;

  const DeviceInfo info_;
  const std::shared_ptr<MemoryPool> pool_;

  absl::Mutex mutex_;
  std::map<Program, Owned<cl_program>> programs_ ABSL_GUARDED_BY(mutex_);
  Queue shared_queue_ ABSL_GUARDED_BY(mutex_);  // It stays null on a GPU.
  std::vector<std::unique_ptr<Stream>> idle_streams_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_DEVICE_H_
