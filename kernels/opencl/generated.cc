#include "kernels/opencl/generated.h"

#include "HalideRuntimeOpenCL.h"
#include "absl/container/inlined_vector.h"
#include "base/status.h"

namespace ragtime::opencl {

absl::StatusOr<Memory> UploadTable(Device& device, const std::vector<int64_t>& fields) {
  const auto table = std::make_shared<const std::vector<int32_t>>(fields.begin(), fields.end());
  if (!std::ranges::equal(*table, fields)) return Unsupported("its sizes are too large for OpenCL");
  const int64_t bytes = std::ssize(*table) * int64_t{sizeof(int32_t)};
  RAGTIME_ASSIGN_OR_RETURN(Memory memory, device.pool().Allocate(bytes));
  RAGTIME_RETURN_IF_ERROR(device.Write({table, table->data()}, bytes, memory));
  return memory;
}

}  // namespace ragtime::opencl

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

// Buffers are on the device from the start.
const halide_device_interface_t* halide_opencl_device_interface() { return nullptr; }
int halide_copy_to_device(void* /*context*/, halide_buffer_t* /*buffer*/,
                          const halide_device_interface_t* /*interface*/) {
  return 0;
}

// A function's state is shared by all threads and devices, so it is only the program's text.
int halide_opencl_initialize_kernels(void* /*context*/, void** state, const char* source,
                                     int /*size*/) {
  void* none = nullptr;
  std::atomic_ref(*state).compare_exchange_strong(none, const_cast<char*>(source));
  return 0;
}
void halide_opencl_finalize_kernels(void* /*context*/, void* /*state*/) {}

int halide_opencl_run(void* user_context, void* state, const char* kernel, int groups_x,
                      int groups_y, int groups_z, int threads_x, int threads_y, int threads_z,
                      int local_bytes, size_t sizes[], void* values[], int8_t is_buffer[]) {
  using ragtime::opencl::Device;
  absl::InlinedVector<Device::Argument, 32> arguments;
  for (int i = 0; sizes[i] != 0; ++i) {
    arguments.push_back({sizes[i], is_buffer[i] != 0
                                       ? &static_cast<halide_buffer_t*>(values[i])->device
                                       : values[i]});
  }
  const auto count = [](int n) { return static_cast<size_t>(std::max(n, 0)); };
  arguments.push_back({count(std::max(local_bytes, 1)), nullptr});
  auto& context = *static_cast<ragtime::opencl::Context*>(user_context);
  context.status.Update(context.device.Run({static_cast<const char*>(state),
                                            kernel,
                                            {count(groups_x), count(groups_y), count(groups_z)},
                                            {count(threads_x), count(threads_y), count(threads_z)},
                                            arguments}));
  return 0;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
