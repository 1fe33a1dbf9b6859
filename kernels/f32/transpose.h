#ifndef RAGTIME_KERNELS_F32_TRANSPOSE_H_
#define RAGTIME_KERNELS_F32_TRANSPOSE_H_

#include "kernels/matrix.h"

namespace ragtime::kernels {

// Sets to(j, i) = from(i, j). It takes any strides, and is fastest if both matrices have contiguous
// rows.
void CopyTransposed(Matrix<const float> from, Matrix<float> to);

// Transposes three contiguous planes of bytes, as from CHW to HWC.
void InterleaveColours(const uint8_t* planes, int64_t pixels, uint8_t* to);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_TRANSPOSE_H_
