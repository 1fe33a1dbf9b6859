// Conversions to and from FP16 and BF16. Each `dtype` here must be one of those two.

#ifndef RAGTIME_ENGINE_TENSOR_HALF_H_
#define RAGTIME_ENGINE_TENSOR_HALF_H_

#include <cstdint>

#include "engine/tensor/dtype.h"

namespace ragtime {

// The bits of the FP16 or BF16 that is nearest to `value`, with ties to even.
uint16_t HalfBits(DType dtype, double value);

double HalfValue(DType dtype, uint16_t bits);

// Returns the largest finite value of the type.
double LargestHalf(DType dtype);

}  // namespace ragtime

#endif  // RAGTIME_ENGINE_TENSOR_HALF_H_
