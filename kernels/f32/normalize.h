// Normalisations along the dense rows of a matrix. A row's result depends on that row alone.
// Input and output must not overlap.

#ifndef RAGTIME_KERNELS_F32_NORMALIZE_H_
#define RAGTIME_KERNELS_F32_NORMALIZE_H_

#include <cstdint>

#include "kernels/isa.h"

namespace ragtime::kernels {

void Softmax(Isa isa, const float* input, float* output, int64_t rows, int64_t columns);

// `scale` and `bias` have one element for each column.
void LayerNorm(Isa isa, const float* input, const float* scale, const float* bias, float epsilon,
               float* output, int64_t rows, int64_t columns);
void RmsNorm(Isa isa, const float* input, const float* scale, float epsilon, float* output,
             int64_t rows, int64_t columns);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_NORMALIZE_H_
