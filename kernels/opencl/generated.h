// Calling the functions that Halide generates for OpenCL.
//
// Halide's own runtime aborts on some errors, knows one device, and creates each kernel again for
// each launch. So it is left out, and generated.cc has the few of its functions that are called.

#ifndef RAGTIME_KERNELS_OPENCL_GENERATED_H_
#define RAGTIME_KERNELS_OPENCL_GENERATED_H_

#include <cstdint>
#include <vector>

#include "HalideRuntime.h"
#include "kernels/opencl/device.h"
#include "kernels/view.h"

namespace ragtime::opencl {

// The first argument of each generated function.
struct Context {
  Device& device;
  absl::Status status;
};

// A kernels::View of memory on the device. A null buffer must not be read.
template <int kRank>
class DeviceView : public kernels::View<kRank> {
 public:
  DeviceView(const Memory& memory, const kernels::Axis (&axes)[kRank])
      : kernels::View<kRank>(nullptr, axes) {
    static_cast<halide_buffer_t*>(*this)->device = reinterpret_cast<uintptr_t>(memory.get());
  }
};

// All of a buffer, for a kernel that works out its own places in it.
inline DeviceView<1> Flat(const Memory& memory) { return {memory, {{INT32_MAX}}}; }

// Starts the copy of a table, as fields.h describes them.
absl::StatusOr<Memory> UploadTable(Device& device, const std::vector<int64_t>& fields);

template <typename Function, typename... Arguments>
absl::Status Launch(Device& device, Function function, Arguments&&... arguments) {
  Context context = {device};
  function(&context, std::forward<Arguments>(arguments)...);
  return context.status;
}

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_GENERATED_H_
