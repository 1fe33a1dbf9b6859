#ifndef RAGTIME_KERNELS_OPENCL_MAP_H_
#define RAGTIME_KERNELS_OPENCL_MAP_H_

#include <vector>

#include "kernels/f32/activation.h"
#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

// output = activation(function(a, b)) for a whole minibatch, in one launch. Operands are read
// through strides, so it also broadcasts and transposes.
struct Map {
  struct Axis {
    int64_t size;
    int64_t stride_of_a;
    int64_t stride_of_b;
  };
  struct Item {
    int64_t offset_of_a;  // In elements.
    int64_t offset_of_b;
    std::vector<Axis> axes;  // Innermost first.
  };

  absl::Status Run(Stream& stream) const;

  Storage storage;
  Memory a;
  Memory b;  // If it is null, the function passes `a` on.
  kernels::BinaryFunction function = kernels::BinaryFunction::kAdd;
  kernels::Activation activation;
  Memory slopes;        // Those of the activation, or null.
  int64_t columns = 1;  // How many slopes there are.
  std::vector<Item> items;
  Memory output;  // Gets the items back to back.
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_MAP_H_
