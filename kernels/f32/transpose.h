#ifndef RAGTIME_KERNELS_F32_TRANSPOSE_H_
#define RAGTIME_KERNELS_F32_TRANSPOSE_H_

#include "kernels/matrix.h"

namespace ragtime::kernels {

// to(j, i) = from(i, j). Any strides will do, and rows that are dense in both are fastest.
void CopyTransposed(Matrix<const float> from, Matrix<float> to);

// The same for three dense planes of bytes.
void InterleaveColours(const uint8_t* planes, int64_t pixels, uint8_t* to);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_TRANSPOSE_H_
