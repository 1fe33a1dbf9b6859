// Elementwise functions of two floats. An element's result does not depend on its position.

#ifndef RAGTIME_KERNELS_F32_ELEMENTWISE_H_
#define RAGTIME_KERNELS_F32_ELEMENTWISE_H_

#include <cstdint>

#include "kernels/function.h"
#include "kernels/isa.h"

namespace ragtime::kernels {

// Strides of 0 and 1 are the fast ones.
void Binary(Isa isa, BinaryFunction function, const float* a, int64_t a_stride, const float* b,
            int64_t b_stride, float* output, int64_t count);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_ELEMENTWISE_H_
