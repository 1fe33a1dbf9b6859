// output = softmax(scale * queries * keys^T + mask) * values, without the full matrix of scores.

#ifndef RAGTIME_KERNELS_F32_ATTENTION_H_
#define RAGTIME_KERNELS_F32_ATTENTION_H_

#include <cstdint>

#include "kernels/isa.h"
#include "kernels/matrix.h"

namespace ragtime::kernels {

// The operands of one head, which may have any strides. There is at least one key, one feature and
// one value feature.
struct AttentionHead {
  Matrix<const float> queries;  // queries x features
  Matrix<const float> keys;     // keys x features
  Matrix<const float> values;   // keys x value features
  Matrix<const float> mask;     // queries x keys; its data may be null
  Matrix<float> output;         // queries x value features
};

// Runs blocks of queries, one after another, for heads that all have the same sizes and strides.
// Only one thread may use an instance.
class Attention {
 public:
  struct Options {
    Isa isa;
    float scale;
    // A query whose keys are all masked with -inf gets NaN for its weights. `zero_nan_weights`
    // replaces any weights that are NaN with zeros. `zero_masked_rows` does so only for such a
    // query.
    bool zero_nan_weights = false;
    bool zero_masked_rows = false;
  };

  static int64_t Blocks(Isa isa, const AttentionHead& head);
  // Returns the number of floats that `scratch` must hold, which is a whole number of cache lines.
  // `scratch` must be aligned to a cache line, since Halide reads back its own outputs with aligned
  // loads.
  static int64_t ScratchSize(Isa isa, const AttentionHead& head);

  Attention(Options options, float* scratch) : options_(options), scratch_(scratch) {}

  // Computes one block of queries. What it has copied of the keys, the values or the mask serves
  // the next call too, if that has the same ones.
  void Run(const AttentionHead& head, int64_t block);

 private:
  Options options_;
  float* scratch_;
  // Where the copies that are now in the scratch space came from.
  const float* staged_keys_ = nullptr;
  const float* staged_values_ = nullptr;
  const float* staged_mask_ = nullptr;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_ATTENTION_H_
