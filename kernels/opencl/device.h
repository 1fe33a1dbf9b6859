#ifndef RAGTIME_KERNELS_OPENCL_DEVICE_H_
#define RAGTIME_KERNELS_OPENCL_DEVICE_H_

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <memory>

#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "kernels/opencl/catalog.h"
#include "kernels/opencl/pool.h"

namespace ragtime::opencl {

// One device, with one queue that runs commands in order. Only Read waits for them. Thread-safe.
class Device {
 public:
  struct Argument {
    size_t bytes;
    const void* value;  // Null for local memory.
  };

  // The program and the kernel are told apart by their addresses, so both must be literals.
  struct Launch {
    const char* program;
    const char* kernel;
    std::array<size_t, 3> groups;
    std::array<size_t, 3> threads;  // In each group.
    absl::Span<const Argument> arguments;
  };

  static absl::StatusOr<std::shared_ptr<Device>> Open(const DeviceInfo& info, int64_t memory_limit);

  Device(DeviceInfo info, std::shared_ptr<Pool> pool, Owned<cl_command_queue> queue)
      : info_(std::move(info)), pool_(std::move(pool)), queue_(std::move(queue)) {}
  ~Device();

  const DeviceInfo& info() const { return info_; }
  Pool& pool() { return *pool_; }
  int64_t launches() const { return launches_; }

  // Holds on to `from` until the device has copied it.
  absl::Status Write(std::shared_ptr<const void> from, int64_t bytes, const Memory& to,
                     int64_t offset = 0);
  absl::Status Read(const Memory& from, int64_t offset, int64_t bytes, void* to);
  absl::Status Finish();

  // Compiles the program the first time. With no groups, that is all it does.
  absl::Status Run(const Launch& launch);

 private:
  struct Writing {
    Owned<cl_event> event;
    std::shared_ptr<const void> source;
  };

  absl::StatusOr<cl_kernel> KernelFor(const Launch& launch) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Owned<cl_program>> Compile(const char* source) const;
  void DropFinishedWrites();

  const DeviceInfo info_;
  const std::shared_ptr<Pool> pool_;
  const Owned<cl_command_queue> queue_;
  std::atomic<int64_t> launches_ = 0;

  absl::Mutex mutex_;  // A kernel's arguments are state that all threads share.
  std::map<const char*, Owned<cl_program>> programs_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<const char*, const char*>, Owned<cl_kernel>> kernels_ ABSL_GUARDED_BY(mutex_);
  std::deque<Writing> writes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_DEVICE_H_
