// Numbers on a device, and their way there and back.

#ifndef RAGTIME_KERNELS_OPENCL_ARRAY_H_
#define RAGTIME_KERNELS_OPENCL_ARRAY_H_

#include <memory>

#include "absl/types/span.h"
#include "kernels/opencl/device.h"

namespace ragtime::opencl {

// How numbers are stored. Arithmetic is in floats either way.
enum class Storage { kFloats, kHalves };

constexpr int64_t ElementBytes(Storage storage) { return storage == Storage::kHalves ? 2 : 4; }

struct HostFloats {
  std::shared_ptr<const float> data;
  int64_t count;
};

// Fills `to` with the pieces, back to back. It does not wait.
absl::Status Upload(Device& device, Storage storage, absl::Span<const HostFloats> pieces,
                    const Memory& to);

// `count` elements, from element `first` on.
struct Range {
  int64_t first;
  int64_t count;
};

// Fills `to` with the ranges, back to back.
absl::Status Download(Device& device, Storage storage, const Memory& from,
                      absl::Span<const Range> ranges, float* to);

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_ARRAY_H_
