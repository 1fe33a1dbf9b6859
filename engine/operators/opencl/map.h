#ifndef RAGTIME_ENGINE_OPERATORS_OPENCL_MAP_H_
#define RAGTIME_ENGINE_OPERATORS_OPENCL_MAP_H_

#include "engine/tensor/tensor.h"
#include "kernels/opencl/map.h"

namespace ragtime::ops::cl {

// For tensors on the device that broadcast to `shape`. `b` may be absent.
opencl::Map::Item Broadcasting(Ints shape, const Tensor& a, const Tensor& b);

}  // namespace ragtime::ops::cl

#endif  // RAGTIME_ENGINE_OPERATORS_OPENCL_MAP_H_
