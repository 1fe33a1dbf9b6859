#ifndef RAGTIME_TESTS_KERNELS_HALVES_H_
#define RAGTIME_TESTS_KERNELS_HALVES_H_

#include <cmath>

#include "kernels/panels/tiles.h"
#include "tests/kernels/kernel_test.h"

namespace ragtime::kernels {

// Changes weights from -1 to 1 so that the format has each exactly. In FP16, some become subnormal.
inline void RoundToFit(FloatFormat format, Guarded<float>& weights) {
  for (int i = 0; float& weight : weights) {
    if (format == FloatFormat::kBf16) weight = static_cast<float>(NearestBfloat(weight));
    if (format == FloatFormat::kFp16)
      weight = std::ldexp(std::nearbyint(weight * 2047), -11 - i++ % 14);
  }
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_TESTS_KERNELS_HALVES_H_
