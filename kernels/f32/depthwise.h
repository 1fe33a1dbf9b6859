// Computes activation(depthwise convolution + bias + residual) on one NHWC image.
//
// The bits depend on the image's shape alone, and not on how its lines are divided among threads.

#ifndef RAGTIME_KERNELS_F32_DEPTHWISE_H_
#define RAGTIME_KERNELS_F32_DEPTHWISE_H_

#include "kernels/f32/activation.h"
#include "kernels/window.h"

namespace ragtime::kernels {

// Packs `filters`, which has a row of taps for each filter. `bias` may be null.
void PackDepthwise(Matrix<const float> filters, const float* bias, float* storage);

// The windows have no z axis. The output overlaps nothing.
struct Depthwise {
  // Computes these lines of the output.
  void Run(int64_t begin, int64_t end) const;

  Isa isa;
  Windows windows;
  int64_t channels;
  const float* input;
  const float* weights;  // A row of biases, and then a row for each tap.
  const float* residual = nullptr;
  Activation activation = {};
  float* output;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_DEPTHWISE_H_
