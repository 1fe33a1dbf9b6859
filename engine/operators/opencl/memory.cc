#include "engine/operators/opencl/memory.h"

#include "base/status.h"

namespace ragtime::ops::cl {

absl::StatusOr<Tensor> UploadConstant(opencl::Stream& stream, const Tensor& floats, DType dtype) {
  RAGTIME_ASSIGN_OR_RETURN(
      opencl::Memory memory,
      stream.device().pool().Allocate(floats.size() * ElementBytes(dtype), /*queue=*/nullptr));
  RAGTIME_RETURN_IF_ERROR(opencl::Upload(stream, StorageOf(dtype), {FloatsOf(floats)}, memory));
  // Other streams do not wait for this one. Drivers also put off allocating, so only this shows
  // that the memory is there.
  RAGTIME_RETURN_IF_ERROR(stream.Finish());
  return Tensor(dtype, floats.shape(), std::make_shared<DeviceBuffer>(std::move(memory)));
}

opencl::Memory MemoryOf(const Tensor& tensor) {
  return tensor.present() ? static_cast<const DeviceBuffer&>(*tensor.buffer()).memory : nullptr;
}

}  // namespace ragtime::ops::cl
