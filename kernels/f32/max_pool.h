// MaxPool on channels-last images of floats. The padding never wins, a NaN always does, and else
// the first of the highest.

#ifndef RAGTIME_KERNELS_F32_MAX_POOL_H_
#define RAGTIME_KERNELS_F32_MAX_POOL_H_

#include "kernels/isa.h"
#include "kernels/window.h"

namespace ragtime::kernels {

struct MaxPool {
  // It takes no z axis, and only channels that fill a vector.
  static bool Fits(Isa isa, const Windows& windows, int64_t channels);
  // Computes these pixels of the output, which count on from one image to the next.
  void Run(int64_t begin, int64_t end) const;

  Isa isa;
  Windows windows;
  int64_t channels;
  const float* input;
  float* output;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_MAX_POOL_H_
