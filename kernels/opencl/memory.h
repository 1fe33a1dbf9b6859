#ifndef RAGTIME_KERNELS_OPENCL_MEMORY_H_
#define RAGTIME_KERNELS_OPENCL_MEMORY_H_

#include <cstdint>
#include <memory>
#include <optional>

#include "kernels/opencl/api.h"

namespace ragtime::opencl {

// How numbers are stored. Arithmetic is in floats either way.
enum class Storage { kFloats, kHalves };

constexpr int64_t ElementBytes(Storage storage) { return storage == Storage::kHalves ? 2 : 4; }

// A texel of an image has this many elements. Kernels also load and store so many of a buffer at
// once, where offsets and sizes allow it.
inline constexpr int64_t kQuad = 4;

// A buffer on a device, or a 2-D RGBA image that is laid out as programs/operands.cl says.
struct Allocation {
  Owned<cl_mem> handle;
  int64_t bytes;
  std::optional<Storage> texels;  // It is absent for a buffer.
};

// It may be dropped while commands still use it: only the same queue gets it again, and a queue
// runs its commands in order.
using Memory = std::shared_ptr<const Allocation>;

inline bool IsImage(const Memory& memory) { return memory != nullptr && memory->texels; }

// A dense array, as seen from one of its axes.
struct Axis {
  int64_t outer;  // The product of the sizes before the axis.
  int64_t length;
  int64_t inner;  // The product of those after it.
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_MEMORY_H_
