// Tensors whose elements are on an OpenCL device.

#ifndef RAGTIME_ENGINE_OPERATORS_OPENCL_MEMORY_H_
#define RAGTIME_ENGINE_OPERATORS_OPENCL_MEMORY_H_

#include <memory>

#include "engine/framework/target.h"
#include "engine/tensor/tensor.h"
#include "kernels/opencl/array.h"

namespace ragtime::ops::cl {

// Allocates one model's tensors on its device.
class DeviceMemory final : public Allocator {
 public:
  explicit DeviceMemory(const Target& target) : device_(target.device), dtype_(target.precision) {}

  opencl::Device& device() const { return *device_; }
  DType dtype() const { return dtype_; }
  opencl::Storage storage() const;

  absl::StatusOr<std::shared_ptr<Buffer>> Allocate(int64_t bytes) override;

  // A copy of an FP32 constant, for as long as the model lives.
  absl::StatusOr<Tensor> Keep(const Tensor& floats) const;

 private:
  const std::shared_ptr<opencl::Device> device_;
  const DType dtype_;
};

// For a tensor from a DeviceMemory: its whole buffer, which is null if the tensor is absent,
opencl::Memory MemoryOf(const Tensor& tensor);
// and its first element's place there.
inline int64_t PlaceOf(const Tensor& tensor) {
  return tensor.present() ? tensor.offset() / ElementBytes(tensor.dtype()) : 0;
}

// For a tensor on the host.
inline opencl::HostFloats FloatsOf(const Tensor& tensor) {
  return {{tensor.buffer(), tensor.data<float>()}, tensor.size()};
}

}  // namespace ragtime::ops::cl

#endif  // RAGTIME_ENGINE_OPERATORS_OPENCL_MEMORY_H_
