// Tensors whose elements are on an OpenCL device.

#ifndef RAGTIME_ENGINE_OPERATORS_OPENCL_MEMORY_H_
#define RAGTIME_ENGINE_OPERATORS_OPENCL_MEMORY_H_

#include "engine/tensor/tensor.h"
#include "kernels/opencl/array.h"

namespace ragtime::ops::cl {

struct DeviceBuffer : Buffer {
  explicit DeviceBuffer(opencl::Memory memory) : memory(std::move(memory)) {}

  const opencl::Memory memory;
};

inline opencl::Storage StorageOf(DType dtype) {
  return dtype == DType::kFloat16 ? opencl::Storage::kHalves : opencl::Storage::kFloats;
}

// Copies an FP32 constant to the device, for all streams to read, and stores it as `dtype`. For an
// image, it must be whole quads.
absl::StatusOr<Tensor> UploadConstant(opencl::Stream& stream, const Tensor& floats, DType dtype,
                                      bool in_image = false);

// The whole buffer of a tensor on the device. It is null if the tensor is absent.
opencl::Memory MemoryOf(const Tensor& tensor);

// The index of the tensor's first element in that buffer.
inline int64_t OffsetOf(const Tensor& tensor) {
  return tensor.present() ? tensor.offset() / ElementBytes(tensor.dtype()) : 0;
}

inline opencl::Axis AxisOf(Ints shape, int axis) {
  return {CountElements(shape, 0, axis), shape[axis], CountElements(shape, axis + 1)};
}

// For a tensor on the host.
inline opencl::HostFloats FloatsOf(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.size()};
}

}  // namespace ragtime::ops::cl

#endif  // RAGTIME_ENGINE_OPERATORS_OPENCL_MEMORY_H_
