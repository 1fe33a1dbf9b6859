#ifndef RAGTIME_KERNELS_OPENCL_GATHER_H_
#define RAGTIME_KERNELS_OPENCL_GATHER_H_

#include <vector>

#include "absl/types/span.h"
#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

// Picks slices along one axis for a whole minibatch, in one launch. In an embedding lookup, all the
// items have the same input.
struct Gather {
  struct Item {
    Axis axis;
    int64_t input_offset;               // In elements.
    absl::Span<const int64_t> indices;  // On the host. Each is at least 0, and below the length.
  };

  absl::Status Run(Stream& stream) const;

  Storage storage;
  Memory input;
  std::vector<Item> items;
  Memory output;  // Gets the items back to back.
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_GATHER_H_
