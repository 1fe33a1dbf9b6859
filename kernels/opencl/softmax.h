#ifndef RAGTIME_KERNELS_OPENCL_SOFTMAX_H_
#define RAGTIME_KERNELS_OPENCL_SOFTMAX_H_

#include <vector>

#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

// Takes the softmax along one axis of each item of a whole minibatch, in one launch.
struct Softmax {
  struct Item {
    Axis axis;
    int64_t input_offset;  // In elements.
  };

  absl::Status Run(Stream& stream) const;

  Storage storage;
  bool takes_logarithm;
  Memory input;
  std::vector<Item> items;
  Memory output;  // Gets the items back to back.
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_SOFTMAX_H_
