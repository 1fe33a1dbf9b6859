#include "engine/operators/opencl/memory.h"

#include "base/status.h"

namespace ragtime::ops::cl {
namespace {

struct DeviceBuffer : Buffer {
  explicit DeviceBuffer(opencl::Memory memory) : memory(std::move(memory)) {}

  const opencl::Memory memory;
};

}  // namespace

opencl::Storage DeviceMemory::storage() const {
  return dtype_ == DType::kFloat16 ? opencl::Storage::kHalves : opencl::Storage::kFloats;
}

absl::StatusOr<std::shared_ptr<Buffer>> DeviceMemory::Allocate(int64_t bytes) {
  RAGTIME_ASSIGN_OR_RETURN(opencl::Memory memory, device_->pool().Allocate(bytes));
  return std::make_shared<DeviceBuffer>(std::move(memory));
}

absl::StatusOr<Tensor> DeviceMemory::Keep(const Tensor& floats) const {
  RAGTIME_ASSIGN_OR_RETURN(
      opencl::Memory memory,
      device_->pool().Allocate(floats.size() * ElementBytes(dtype_), opencl::Pool::Use::kLasting));
  RAGTIME_RETURN_IF_ERROR(Upload(*device_, storage(), {FloatsOf(floats)}, memory));
  // Drivers put off allocating, so only this shows that the memory is there.
  RAGTIME_RETURN_IF_ERROR(device_->Finish());
  return Tensor(dtype_, floats.shape(), std::make_shared<DeviceBuffer>(std::move(memory)));
}

opencl::Memory MemoryOf(const Tensor& tensor) {
  return tensor.present() ? static_cast<const DeviceBuffer&>(*tensor.buffer()).memory : nullptr;
}

}  // namespace ragtime::ops::cl
