#ifndef RAGTIME_KERNELS_OPENCL_STREAM_H_
#define RAGTIME_KERNELS_OPENCL_STREAM_H_

#include <map>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kernels/opencl/device.h"
#include "kernels/opencl/table.h"

namespace ragtime::opencl {

// Runs the commands of one minibatch at a time, in order. On a GPU, the copies and kernels of one
// stream may overlap those of the others. For one thread.
class Stream {
 public:
  // A work group of whole warps and wavefronts that is small enough for a phone's GPU.
  static constexpr int kFewThreads = 64;

  struct Kernel {
    Program program;
    std::string_view name;  // A literal.
    int threads_in_group = kFewThreads;
  };

  // The arguments for a SOURCE and a SINK of programs/operands.cl. They may be images only if the
  // program takes images.
  struct Source {
    const Memory& memory;
  };
  struct Sink {
    const Memory& memory;
  };

  static absl::StatusOr<std::unique_ptr<Stream>> Open(Device& device, Queue queue);
  ~Stream();

  Device& device() const { return device_; }
  int64_t launches() const { return launches_; }

  // Memory that only this stream may use. With `texels` it is an image, if the device has one that
  // large.
  absl::StatusOr<Memory> Allocate(int64_t bytes, std::optional<Storage> texels = std::nullopt) {
    return device_.pool().Allocate(bytes, queue_.get(), texels);
  }

  // `from` is free again when this returns, although the copy may not have reached the device.
  absl::Status Write(const void* from, int64_t bytes, const Memory& to, int64_t offset = 0);
  // These two wait for all earlier commands.
  absl::Status Read(const Memory& from, int64_t offset, int64_t bytes, void* to);
  absl::Status Finish();

  // Compiles the kernel, and returns whether the device can run work groups as large as it asks.
  absl::StatusOr<bool> Fits(const Kernel& kernel);

  // Starts at least `threads` threads, in whole groups. With no threads, it only compiles. Each
  // argument is a Table, a buffer that may be null, a Source, a Sink, a number or a structure of
  // programs/tables.h.
  template <typename... Arguments>
  absl::Status Launch(const Kernel& kernel, int64_t threads, const Arguments&... arguments) {
    Launching launching = Begin(kernel, threads);
    (Pass(launching, arguments), ...);
    return End(launching, kernel, threads);
  }

 private:
  // A kernel that is being given its arguments. It is null if there is nothing to launch.
  struct Launching {
    cl_kernel kernel = nullptr;
    absl::Status status;
    cl_uint next_argument = 0;
    bool takes_images = false;
  };

  struct CompiledKernel {
    Owned<cl_kernel> handle;
    size_t most_threads_in_group = 0;  // It is lower for a kernel that needs many registers.
  };

  Stream(Device& device, Queue queue, Owned<cl_mem> staging_buffer, std::byte* staging);

  Launching Begin(const Kernel& kernel, int64_t threads);
  absl::Status End(const Launching& launching, const Kernel& kernel, int64_t threads);

  static void PassBytes(Launching& launching, const void* value, size_t bytes);
  static void Pass(Launching& launching, const Memory& memory);
  void Pass(Launching& launching, const Table& table);
  void Pass(Launching& launching, Source source) { PassOperand(launching, source.memory, unread_); }
  void Pass(Launching& launching, Sink sink) { PassOperand(launching, sink.memory, unwritten_); }
  void PassOperand(Launching& launching, const Memory& memory, Memory& stand_in);
  template <typename T>
  static void Pass(Launching& launching, const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    // Kernels take every integer and flag as an int. No buffer has more elements than that counts.
    const std::conditional_t<std::is_integral_v<T>, int32_t, T> passed = value;
    PassBytes(launching, &passed, sizeof(passed));
  }

  absl::StatusOr<const CompiledKernel*> KernelFor(const Kernel& kernel);
  // Returns the index in `tables_` at which the table starts.
  absl::StatusOr<int64_t> Upload(const Table& table);

  Device& device_;
  const Queue queue_;
  int64_t launches_ = 0;

  // A kernel object holds its arguments, so each stream has its own.
  std::map<std::pair<Program, std::string_view>, CompiledKernel> kernels_;

  // Copies go through pinned host memory, from which a GPU copies by itself at the bus's full
  // speed.
  const Owned<cl_mem> staging_buffer_;
  std::byte* const staging_;
  int64_t staged_bytes_ = 0;  // Those that commands may still have to read.

  // An image argument cannot be null, so these stand in where the operand is a buffer.
  Memory unread_;
  Memory unwritten_;

  // Most tables repeat, from layer to layer or from minibatch to minibatch, and are uploaded once.
  Memory tables_;
  int64_t table_capacity_ = 0;
  int64_t table_fields_ = 0;
  std::map<std::vector<int32_t>, int64_t> table_starts_;
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_STREAM_H_
