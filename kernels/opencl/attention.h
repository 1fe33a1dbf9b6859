#ifndef RAGTIME_KERNELS_OPENCL_ATTENTION_H_
#define RAGTIME_KERNELS_OPENCL_ATTENTION_H_

#include <vector>

#include "kernels/opencl/stream.h"

namespace ragtime::opencl {

// output = softmax(scale * queries * keys^T + mask) * values, for a whole minibatch of sequences of
// any lengths, in one launch. Each operand is a matrix for each head of each entry of a batch.
struct Attention {
  // A thread keeps a query and its output in registers.
  static constexpr int64_t kMostFeatures = 128;

  // All in elements. A stride of zero broadcasts.
  struct Strides {
    int64_t offset = 0;
    int64_t batch = 0;
    int64_t head = 0;
    int64_t row = 0;
    int64_t column = 0;
  };

  struct Item {
    int64_t batch;
    int64_t heads;
    int64_t query_count;
    int64_t key_count;
    Strides queries;  // queries x features
    Strides keys;     // keys x features
    Strides values;   // keys x value features
    Strides mask;     // queries x keys
    Strides output;   // queries x value features
  };

  absl::Status Run(Stream& stream) const;

  Storage storage;
  int64_t features;
  int64_t value_features;
  float scale;
  bool zero_nan_weights = false;  // These two are as in kernels::Attention::Options.
  bool zero_masked_rows = false;
  Memory queries;
  Memory keys;
  Memory values;
  Memory mask;  // May be null. It is always in floats, since halves lack the range of usual masks.
  std::vector<Item> items;
  Memory output;
};

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_ATTENTION_H_
