// OpenCL's functions. They are looked up when first needed, so that the program also starts on a
// machine that has none.

#ifndef RAGTIME_KERNELS_OPENCL_API_H_
#define RAGTIME_KERNELS_OPENCL_API_H_

#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "absl/status/statusor.h"

// clang-format off
#define RAGTIME_OPENCL_FUNCTIONS(EACH) \
  EACH(BuildProgram) EACH(CreateBuffer) EACH(CreateCommandQueue) \
  EACH(CreateContext) EACH(CreateImage) EACH(CreateKernel) EACH(CreateProgramWithSource) \
  EACH(EnqueueMapBuffer) EACH(EnqueueNDRangeKernel) EACH(EnqueueReadBuffer) \
  EACH(EnqueueUnmapMemObject) EACH(EnqueueWriteBuffer) EACH(Finish) \
  EACH(Flush) EACH(GetDeviceIDs) EACH(GetDeviceInfo) \
  EACH(GetKernelWorkGroupInfo) \
  EACH(GetPlatformIDs) EACH(GetProgramBuildInfo) EACH(ReleaseCommandQueue) \
  EACH(ReleaseContext) EACH(ReleaseKernel) EACH(ReleaseMemObject) \
  EACH(ReleaseProgram) EACH(SetKernelArg)
// clang-format on

namespace ragtime::opencl {

struct Api {
  // Fails with NOT_FOUND if the machine has no OpenCL loader.
  static const absl::StatusOr<Api>& Load();

#define RAGTIME_DECLARE(name) decltype(&cl##name) name;  // NOLINT(bugprone-macro-parentheses)
  RAGTIME_OPENCL_FUNCTIONS(RAGTIME_DECLARE)
#undef RAGTIME_DECLARE
};

// For code that has a device, which proves that Load succeeded.
inline const Api& Cl() { return *Api::Load(); }

// RESOURCE_EXHAUSTED for the codes that mean a lack of memory. `attempt` reads "launch a kernel".
absl::Status Check(cl_int code, std::string_view attempt);

struct Release {
  void operator()(cl_command_queue queue) const { Cl().ReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { Cl().ReleaseContext(context); }
  void operator()(cl_kernel kernel) const { Cl().ReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { Cl().ReleaseMemObject(memory); }
  void operator()(cl_program program) const { Cl().ReleaseProgram(program); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_API_H_
