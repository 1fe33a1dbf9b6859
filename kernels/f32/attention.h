// output = softmax(scale * queries * keys^T + mask) * values, without the full matrix of scores.

#ifndef RAGTIME_KERNELS_F32_ATTENTION_H_
#define RAGTIME_KERNELS_F32_ATTENTION_H_

#include <cstdint>

#include "kernels/isa.h"
#include "kernels/matrix.h"

namespace ragtime::kernels {

// One head. Any strides will do. There is at least one key, and one feature of each kind.
struct AttentionHead {
  Matrix<const float> queries;  // queries x features
  Matrix<const float> keys;     // keys x features
  Matrix<const float> values;   // keys x value features
  Matrix<const float> mask;     // queries x keys; its data may be null
  Matrix<float> output;         // queries x value features
};

// Runs blocks of queries, one after another, for heads that all have the same sizes and strides.
// For one thread.
class Attention {
 public:
  struct Options {
    Isa isa;
    float scale;
    // A query whose keys are all masked with -inf gets NaN for weights. The first of these makes
    // zeros of any weights that are NaN, and the second only of those of such a query.
    bool zero_nan_weights = false;
    bool zero_masked_rows = false;
  };

  static int64_t Blocks(Isa isa, const AttentionHead& head);
  // The number of floats that `scratch` must hold: whole cache lines. It must start at one, since
  // Halide reads back its own outputs with aligned loads.
  static int64_t ScratchSize(Isa isa, const AttentionHead& head);

  Attention(Options options, float* scratch) : options_(options), scratch_(scratch) {}

  // Costs least when consecutive calls are for the same block of heads that share their mask.
  void Run(const AttentionHead& head, int64_t block);

 private:
  Options options_;
  float* scratch_;
  const float* staged_mask_ = nullptr;  // Where the mask that is now in the scratch came from.
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_ATTENTION_H_
