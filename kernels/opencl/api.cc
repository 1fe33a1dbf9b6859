#include "kernels/opencl/api.h"

#include <dlfcn.h>

#include "base/status.h"

namespace ragtime::opencl {
namespace {

absl::StatusOr<Api> FindFunctions() {
  const auto missing = [] {
    return Error(absl::StatusCode::kNotFound,
                 "OpenCL is not installed (on Debian, ocl-icd-libopencl1 and a driver): {}",
                 dlerror());
  };
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return missing();
  Api api;
#define RAGTIME_FIND(name)                                                     \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, "cl" #name)); \
  if (api.name == nullptr) return missing();
  RAGTIME_OPENCL_FUNCTIONS(RAGTIME_FIND)
#undef RAGTIME_FIND
  return api;
}

}  // namespace

const absl::StatusOr<Api>& Api::Load() {
  static const auto& api = *new absl::StatusOr<Api>(FindFunctions());
  return api;
}

absl::Status Check(cl_int code, std::string_view attempt) {
  switch (code) {
    case CL_SUCCESS:
      return absl::OkStatus();
    case CL_INVALID_BUFFER_SIZE:
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_OUT_OF_RESOURCES:
      return Exhausted("the OpenCL device lacks the memory to {} (error {})", attempt, code);
    default:
      return Error(absl::StatusCode::kInternal, "OpenCL could not {} (error {})", attempt, code);
  }
}

}  // namespace ragtime::opencl
