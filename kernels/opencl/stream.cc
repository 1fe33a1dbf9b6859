#include "kernels/opencl/stream.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/status.h"
#include "kernels/tiling.h"

namespace ragtime::opencl {
namespace {

// There may be a stream for each thread, so this is modest. A larger copy waits and starts again.
constexpr int64_t kStagingBytes = 4 << 20;
// The device copies one piece while the host stages the next.
constexpr int64_t kPieceBytes = 1 << 20;
constexpr int64_t kLeastTableFields = 32 << 10;

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Stream::Open(Device& device, Queue queue) {
  cl_context context = device.pool().context();
  cl_int code = CL_SUCCESS;
  Owned<cl_mem> buffer(
      Cl().CreateBuffer(context, CL_MEM_ALLOC_HOST_PTR, kStagingBytes, nullptr, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "create a staging buffer"));
  void* staging =
      Cl().EnqueueMapBuffer(queue.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                            kStagingBytes, 0, nullptr, nullptr, &code);
  RAGTIME_RETURN_IF_ERROR(Check(code, "map a staging buffer"));
  return std::unique_ptr<Stream>(
      new Stream(device, std::move(queue), std::move(buffer), static_cast<std::byte*>(staging)));
}

Stream::Stream(Device& device, Queue queue, Owned<cl_mem> staging_buffer, std::byte* staging)
    : device_(device),
      queue_(std::move(queue)),
      staging_buffer_(std::move(staging_buffer)),
      staging_(staging) {}

Stream::~Stream() {
  Cl().EnqueueUnmapMemObject(queue_.get(), staging_buffer_.get(), staging_, 0, nullptr, nullptr);
  Finish().IgnoreError();
}

absl::Status Stream::Write(const void* from, int64_t bytes, const Memory& to, int64_t offset) {
  for (int64_t done = 0; done < bytes; done += kPieceBytes) {
    const int64_t piece = std::min(bytes - done, kPieceBytes);
    if (staged_bytes_ + piece > kStagingBytes) RAGTIME_RETURN_IF_ERROR(Finish());
    std::byte* staged = staging_ + staged_bytes_;
    staged_bytes_ += piece;
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, piece);
    const cl_int code = Cl().EnqueueWriteBuffer(queue_.get(), to->handle.get(), CL_FALSE,
                                                offset + done, piece, staged, 0, nullptr, nullptr);
    RAGTIME_RETURN_IF_ERROR(Check(code, "take in data"));
  }
  return Check(Cl().Flush(queue_.get()), "take in data");
}

absl::Status Stream::Read(const Memory& from, int64_t offset, int64_t bytes, void* to) {
  for (int64_t done = 0; done < bytes; done += kStagingBytes) {
    // The earlier writes have left the staging buffer by the time that this command runs.
    const int64_t piece = std::min(bytes - done, kStagingBytes);
    const cl_int code = Cl().EnqueueReadBuffer(queue_.get(), from->handle.get(), CL_TRUE,
                                               offset + done, piece, staging_, 0, nullptr, nullptr);
    RAGTIME_RETURN_IF_ERROR(Check(code, "return results"));
    staged_bytes_ = 0;
    std::memcpy(static_cast<std::byte*>(to) + done, staging_, piece);
  }
  return absl::OkStatus();
}

absl::Status Stream::Finish() {
  RAGTIME_RETURN_IF_ERROR(Check(Cl().Finish(queue_.get()), "finish its work"));
  staged_bytes_ = 0;
  return absl::OkStatus();
}

absl::StatusOr<bool> Stream::Fits(const Kernel& kernel) {
  RAGTIME_ASSIGN_OR_RETURN(const CompiledKernel* compiled, KernelFor(kernel));
  return std::cmp_less_equal(kernel.threads_in_group, compiled->most_threads_in_group);
}

Stream::Launching Stream::Begin(const Kernel& kernel, int64_t threads) {
  const absl::StatusOr<const CompiledKernel*> compiled = KernelFor(kernel);
  if (!compiled.ok()) return {.status = compiled.status()};
  const size_t most = (*compiled)->most_threads_in_group;
  if (std::cmp_greater(kernel.threads_in_group, most)) {
    return {.status =
                Unsupported("the kernel {} needs work groups of {} threads, but {} has {}",
                            kernel.name, kernel.threads_in_group, device_.info().ToString(), most)};
  }
  return {.kernel = threads > 0 ? (*compiled)->handle.get() : nullptr,
          .takes_images = kernel.program.takes_images};
}

absl::Status Stream::End(const Launching& launching, const Kernel& kernel, int64_t threads) {
  if (launching.kernel == nullptr || !launching.status.ok()) return launching.status;
  const size_t in_group = kernel.threads_in_group;
  const size_t all = kernels::RoundUp(threads, kernel.threads_in_group);
  ++launches_;
  return Check(Cl().EnqueueNDRangeKernel(queue_.get(), launching.kernel, 1, nullptr, &all,
                                         &in_group, 0, nullptr, nullptr),
               "launch a kernel");
}

void Stream::PassBytes(Launching& launching, const void* value, size_t bytes) {
  if (launching.kernel == nullptr) return;
  const cl_int code = Cl().SetKernelArg(launching.kernel, launching.next_argument++, bytes, value);
  launching.status.Update(Check(code, "pass an argument"));
}

void Stream::Pass(Launching& launching, const Memory& memory) {
  cl_mem handle = memory != nullptr ? memory->handle.get() : nullptr;
  PassBytes(launching, &handle, sizeof(cl_mem));
}

void Stream::PassOperand(Launching& launching, const Memory& memory, Memory& stand_in) {
  if (launching.kernel == nullptr) return;
  if (!launching.takes_images) return Pass(launching, memory);
  if (stand_in == nullptr) {
    const absl::StatusOr<Memory> image = Allocate(0, Storage::kFloats);
    launching.status.Update(image.status());
    stand_in = image.value_or(nullptr);
  }
  Pass(launching, IsImage(memory) ? nullptr : memory);
  Pass(launching, IsImage(memory) ? memory : stand_in);
}

// These are the TABLE_PARAMETERS of programs/prelude.cl.
void Stream::Pass(Launching& launching, const Table& table) {
  if (launching.kernel == nullptr) return;
  const absl::StatusOr<int64_t> start = Upload(table);
  launching.status.Update(start.status());
  Pass(launching, tables_);
  Pass(launching, start.value_or(0));
  Pass(launching, std::ssize(table.fields()) / table.rows());
  Pass(launching, table.rows());
}

absl::StatusOr<const Stream::CompiledKernel*> Stream::KernelFor(const Kernel& kernel) {
  CompiledKernel& known = kernels_[{kernel.program, kernel.name}];
  if (known.handle != nullptr) return &known;
  RAGTIME_ASSIGN_OR_RETURN(cl_program program, device_.Compiled(kernel.program));
  cl_int code = CL_SUCCESS;
  Owned<cl_kernel> handle(Cl().CreateKernel(program, std::string(kernel.name).c_str(), &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "find a kernel"));
  code = Cl().GetKernelWorkGroupInfo(handle.get(), static_cast<cl_device_id>(device_.info().id),
                                     CL_KERNEL_WORK_GROUP_SIZE, sizeof(size_t),
                                     &known.most_threads_in_group, nullptr);
  RAGTIME_RETURN_IF_ERROR(Check(code, "describe a kernel"));
  known.handle = std::move(handle);
  return &known;
}

absl::StatusOr<int64_t> Stream::Upload(const Table& table) {
  if (table.overflows()) return Unsupported("its sizes are too large for OpenCL");
  const std::vector<int32_t>& fields = table.fields();
  if (const auto known = table_starts_.find(fields); known != table_starts_.end()) {
    return known->second;
  }

  constexpr int64_t kFieldBytes = sizeof(int32_t);
  const int64_t count = std::ssize(fields);
  if (table_fields_ + count > table_capacity_) {
    table_starts_.clear();
    table_fields_ = 0;
  }
  if (count > table_capacity_) {
    const int64_t capacity = std::max(2 * count, kLeastTableFields);
    RAGTIME_ASSIGN_OR_RETURN(tables_, Allocate(capacity * kFieldBytes));
    table_capacity_ = capacity;
  }
  const int64_t start = table_fields_;
  RAGTIME_RETURN_IF_ERROR(Write(fields.data(), count * kFieldBytes, tables_, start * kFieldBytes));
  table_starts_[fields] = start;
  table_fields_ += count;
  return start;
}

}  // namespace ragtime::opencl
