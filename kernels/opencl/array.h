// Copies of numbers between the host, which has floats, and a device.

#ifndef RAGTIME_KERNELS_OPENCL_ARRAY_H_
#define RAGTIME_KERNELS_OPENCL_ARRAY_H_

#include "absl/types/span.h"
#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

struct HostFloats {
  const float* data;
  int64_t count;
};

// Fills `to` with the pieces, back to back. It does not wait for the device.
absl::Status Upload(Stream& stream, Storage storage, absl::Span<const HostFloats> pieces,
                    const Memory& to);

// `count` elements, from element `first` on.
struct Range {
  int64_t first;
  int64_t count;
};

// Fills `to` with the ranges, back to back.
absl::Status Download(Stream& stream, Storage storage, const Memory& from,
                      absl::Span<const Range> ranges, float* to);

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_ARRAY_H_
