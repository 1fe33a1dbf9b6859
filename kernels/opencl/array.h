// Copies of numbers between the host, which has floats, a device's buffers, and its images.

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

// What the host wants of an array: for each line along the axis, the mean or the maximum of
// `steps`. The maximum of one step is that step. A mean needs a device that has doubles.
struct Summary {
  int64_t offset;  // Of the array, in elements.
  Axis axis;
  Range steps;  // There is at least one.
  bool takes_mean = false;
};

// Fills `to` with the summaries, back to back. A mean is summed in order, in doubles.
absl::Status DownloadSummaries(Stream& stream, Storage storage, const Memory& from,
                               absl::Span<const Summary> summaries, float* to);

// Fills `to` with the ranges, back to back. Each is whole quads long, and either side may be an
// image. Subnormal numbers become zeros.
absl::Status Reformat(Stream& stream, Storage storage, const Memory& from,
                      absl::Span<const Range> ranges, const Memory& to);

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_ARRAY_H_
