#include "engine/operators/opencl/memory.h"

#include "base/status.h"

namespace ragtime::ops::cl {

absl::StatusOr<Tensor> UploadConstant(opencl::Stream& stream, const Tensor& floats, DType dtype,
                                      bool in_image) {
  opencl::MemoryPool& pool = stream.device().pool();
  const int64_t bytes = floats.size() * ElementBytes(dtype);
  const opencl::Storage storage = StorageOf(dtype);
  RAGTIME_ASSIGN_OR_RETURN(opencl::Memory buffer, pool.Allocate(bytes, /*queue=*/nullptr));
  RAGTIME_RETURN_IF_ERROR(opencl::Upload(stream, storage, {FloatsOf(floats)}, buffer));
  opencl::Memory memory = buffer;
  if (in_image) {
    RAGTIME_ASSIGN_OR_RETURN(memory, pool.Allocate(bytes, /*queue=*/nullptr, storage));
    RAGTIME_RETURN_IF_ERROR(
        opencl::Reformat(stream, storage, buffer, {{0, floats.size()}}, memory));
  }
  // Other streams do not wait for this one. Drivers also put off allocating, so only this shows
  // that the memory is there.
  RAGTIME_RETURN_IF_ERROR(stream.Finish());
  return Tensor(dtype, floats.shape(), std::make_shared<DeviceBuffer>(std::move(memory)));
}

opencl::Memory MemoryOf(const Tensor& tensor) {
  return tensor.present() ? static_cast<const DeviceBuffer&>(*tensor.buffer()).memory : nullptr;
}

}  // namespace ragtime::ops::cl
