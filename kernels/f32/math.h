// The elementary functions. A result is within four units in the last place, and does not depend on
// the element's position. The output must not overlap an input.

#ifndef RAGTIME_KERNELS_F32_MATH_H_
#define RAGTIME_KERNELS_F32_MATH_H_

#include <cstdint>

#include "kernels/isa.h"
#include "kernels/math_function.h"

namespace ragtime::kernels {

void Math(Isa isa, MathFunction function, float alpha, float beta, const float* input,
          float* output, int64_t count);

// Follows C's pow for negative bases, zeros, infinities and NaNs.
void Power(Isa isa, const float* bases, const float* exponents, float* output, int64_t count);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_MATH_H_
