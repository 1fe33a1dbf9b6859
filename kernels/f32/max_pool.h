// MaxPool on NHWC images of floats. The padding is ignored. A window that holds a NaN gives NaN,
// and any other gives the first of its largest values.

#ifndef RAGTIME_KERNELS_F32_MAX_POOL_H_
#define RAGTIME_KERNELS_F32_MAX_POOL_H_

#include "kernels/isa.h"
#include "kernels/window.h"

namespace ragtime::kernels {

struct MaxPool {
  // Whether the kernel applies. It takes no z axis, and needs enough channels to fill a vector.
  static bool Fits(Isa isa, const Windows& windows, int64_t channels);
  // Computes these pixels of the output. Pixels are numbered consecutively across all the images.
  void Run(int64_t begin, int64_t end) const;

  Isa isa;
  Windows windows;
  int64_t channels;
  const float* input;
  float* output;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_MAX_POOL_H_
