#ifndef RAGTIME_KERNELS_OPENCL_LAYER_NORM_H_
#define RAGTIME_KERNELS_OPENCL_LAYER_NORM_H_

#include <vector>

#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

// Normalises each vector of a whole minibatch, in one launch.
struct LayerNorm {
  struct Item {
    int64_t vectors;
    int64_t input_offset;  // In elements.
  };

  absl::Status Run(Stream& stream) const;

  Storage storage;
  int64_t length;  // Of each vector, of the scale and of the bias.
  float epsilon;
  Memory input;
  Memory scale;
  Memory bias;  // May be null.
  std::vector<Item> items;
  Memory output;  // Gets the items back to back.
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_LAYER_NORM_H_
