#include "kernels/opencl/device.h"

#include "base/status.h"

namespace ragtime::opencl {
namespace {

// What generators/stored.h calls. These two conversions need no extension.
constexpr const char* kPrelude = R"(
  float from_half(ushort bits) { return vload_half(0, (const half*)&bits); }
  ushort to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half*)&bits);
    return bits;
  }
)";

// Halide's code expects these limits. Zeros keep every buffer in global memory.
constexpr const char* kOptions = "-w -D MAX_CONSTANT_BUFFER_SIZE=0 -D MAX_CONSTANT_ARGS=0";

}  // namespace

absl::StatusOr<std::shared_ptr<Device>> Device::Open(const DeviceInfo& info, int64_t memory_limit) {
  auto* const id = static_cast<cl_device_id>(info.id);
  cl_int code = CL_SUCCESS;
  Owned<cl_context> context(Cl().CreateContext(nullptr, 1, &id, nullptr, nullptr, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "open " + info.ToString()));
  Owned<cl_command_queue> queue(Cl().CreateCommandQueue(context.get(), id, 0, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "create a queue"));
  auto pool = std::make_shared<Pool>(std::move(context), std::min(memory_limit, info.memory_bytes),
                                     info.buffer_bytes);
  return std::make_shared<Device>(info, std::move(pool), std::move(queue));
}

Device::~Device() { Finish().IgnoreError(); }

absl::Status Device::Write(std::shared_ptr<const void> from, int64_t bytes, const Memory& to,
                           int64_t offset) {
  if (bytes == 0) return absl::OkStatus();
  DropFinishedWrites();
  const absl::MutexLock lock(&mutex_);
  cl_event event = nullptr;
  RAGTIME_RETURN_IF_ERROR(Check(Cl().EnqueueWriteBuffer(queue_.get(), to.get(), CL_FALSE, offset,
                                                        bytes, from.get(), 0, nullptr, &event),
                                "take in data"));
  writes_.push_back({Owned<cl_event>(event), std::move(from)});
  return absl::OkStatus();
}

absl::Status Device::Read(const Memory& from, int64_t offset, int64_t bytes, void* to) {
  if (bytes == 0) return absl::OkStatus();
  const cl_int code = Cl().EnqueueReadBuffer(queue_.get(), from.get(), CL_TRUE, offset, bytes, to,
                                             0, nullptr, nullptr);
  DropFinishedWrites();
  return Check(code, "return results");
}

absl::Status Device::Finish() {
  const cl_int code = Cl().Finish(queue_.get());
  DropFinishedWrites();
  return Check(code, "finish its work");
}

absl::Status Device::Run(const Launch& launch) {
  const absl::MutexLock lock(&mutex_);
  RAGTIME_ASSIGN_OR_RETURN(cl_kernel kernel, KernelFor(launch));
  std::array<size_t, 3> all = launch.groups;
  for (size_t i = 0; i < all.size(); ++i) all[i] *= launch.threads[i];
  if (std::ranges::count(all, 0) > 0) return absl::OkStatus();

  for (cl_uint i = 0; const auto& [bytes, value] : launch.arguments) {
    RAGTIME_RETURN_IF_ERROR(
        Check(Cl().SetKernelArg(kernel, i++, bytes, value), "pass an argument"));
  }
  ++launches_;
  return Check(Cl().EnqueueNDRangeKernel(queue_.get(), kernel, all.size(), nullptr, all.data(),
                                         launch.threads.data(), 0, nullptr, nullptr),
               "launch a kernel");
}

absl::StatusOr<cl_kernel> Device::KernelFor(const Launch& launch) {
  Owned<cl_kernel>& kernel = kernels_[{launch.program, launch.kernel}];
  if (kernel != nullptr) return kernel.get();
  Owned<cl_program>& program = programs_[launch.program];
  if (program == nullptr) {
    RAGTIME_ASSIGN_OR_RETURN(program, Compile(launch.program));
  }
  cl_int code = CL_SUCCESS;
  kernel.reset(Cl().CreateKernel(program.get(), launch.kernel, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "find a kernel"));
  return kernel.get();
}

absl::StatusOr<Owned<cl_program>> Device::Compile(const char* source) const {
  auto* const id = static_cast<cl_device_id>(info_.id);
  const char* parts[] = {kPrelude, source};
  cl_int code = CL_SUCCESS;
  Owned<cl_program> program(
      Cl().CreateProgramWithSource(pool_->context(), std::size(parts), parts, nullptr, &code));
  RAGTIME_RETURN_IF_ERROR(Check(code, "read a program"));
  code = Cl().BuildProgram(program.get(), 1, &id, kOptions, nullptr, nullptr);
  if (code == CL_SUCCESS) return program;

  size_t size = 0;
  Cl().GetProgramBuildInfo(program.get(), id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::string log(size, '\0');
  Cl().GetProgramBuildInfo(program.get(), id, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  return Check(code, "compile a program: " + Quoted(log, 1000));
}

void Device::DropFinishedWrites() {
  const absl::MutexLock lock(&mutex_);
  for (; !writes_.empty(); writes_.pop_front()) {
    cl_int state = CL_QUEUED;  // It counts down to CL_COMPLETE, and is below that after an error.
    Cl().GetEventInfo(writes_.front().event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof(state),
                      &state, nullptr);
    if (state > CL_COMPLETE) return;
  }
}

}  // namespace ragtime::opencl
