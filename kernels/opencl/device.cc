#include "kernels/opencl/device.h"

#include "base/status.h"
#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

absl::StatusOr<std::shared_ptr<Device>> Device::Open(const DeviceInfo& info, int64_t memory_limit) {
  auto* const id = static_cast<cl_device_id>(info.id);
  cl_int code = CL_SUCCESS;
  Owned<cl_context> context(Cl().CreateContext(nullptr, 1, &id, nullptr, nullptr, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "open " + info.ToString()));
  auto pool = std::make_shared<MemoryPool>(std::move(context), info, memory_limit);
  return std::make_shared<Device>(info, std::move(pool));
}

Device::Device(DeviceInfo info, std::shared_ptr<MemoryPool> pool)
    : info_(std::move(info)), pool_(std::move(pool)) {}

Device::~Device() = default;

absl::StatusOr<std::shared_ptr<Stream>> Device::BorrowStream() {
  std::unique_ptr<Stream> stream;
  if (const absl::MutexLock lock(&mutex_); !idle_streams_.empty()) {
    stream = std::move(idle_streams_.back());
    idle_streams_.pop_back();
  }
  if (stream == nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(Queue queue, QueueForNewStream());
    RAGTIME_ASSIGN_OR_RETURN(stream, Stream::Open(*this, std::move(queue)));
  }
  return std::shared_ptr<Stream>(stream.release(), [device = shared_from_this()](Stream* returned) {
    const absl::MutexLock lock(&device->mutex_);
    device->idle_streams_.emplace_back(returned);
  });
}

// Only a GPU gets a queue for each stream. A CPU has no copy engine to keep busy, and PoCL before
// version 7 may abort if one kernel runs in two queues at once.
absl::StatusOr<Queue> Device::QueueForNewStream() {
  const absl::MutexLock lock(&mutex_);
  if (shared_queue_ != nullptr) return shared_queue_;
  cl_int code = CL_SUCCESS;
  Queue queue = Owned<cl_command_queue>(
      Cl().CreateCommandQueue(pool_->context(), static_cast<cl_device_id>(info_.id), 0, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "create a queue"));
  if (!info_.is_gpu) shared_queue_ = queue;
  return queue;
}

absl::StatusOr<cl_program> Device::Compiled(const Program& program) {
  if (const absl::MutexLock lock(&mutex_); programs_.contains(program)) {
    return programs_[program].get();
  }
  // Compiling can take seconds, and must not hold up the models that are serving.
  RAGTIME_ASSIGN_OR_RETURN(Owned<cl_program> compiled, Compile(program));
  const absl::MutexLock lock(&mutex_);
  return programs_.try_emplace(program, std::move(compiled)).first->second.get();
}

absl::StatusOr<Owned<cl_program>> Device::Compile(const Program& program) const {
  auto* const id = static_cast<cl_device_id>(info_.id);
  std::vector<const char*> texts = program.Texts();
  cl_int code = CL_SUCCESS;
  Owned<cl_program> compiled(
      Cl().CreateProgramWithSource(pool_->context(), texts.size(), texts.data(), nullptr, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "read a program"));
  const std::string options = program.CompilerOptions();
  code = Cl().BuildProgram(compiled.get(), 1, &id, options.c_str(), nullptr, nullptr);
  if (code == CL_SUCCESS) return compiled;

  size_t size = 0;
  Cl().GetProgramBuildInfo(compiled.get(), id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  Cl().GetProgramBuildInfo(compiled.get(), id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return Check(code, "compile a program: " + Quoted(log, 1000));
}

}  // namespace ragtime::opencl
