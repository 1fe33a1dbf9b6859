// im2col: lays a convolution's windows out as the rows of a GEMM, one block of rows at a time.

#ifndef RAGTIME_KERNELS_F32_PATCHES_H_
#define RAGTIME_KERNELS_F32_PATCHES_H_

#include <cstddef>

#include "kernels/matrix.h"
#include "kernels/window.h"

namespace ragtime::kernels {

// `images` has a row for each input pixel of any number of images, and a column for each byte of
// one group's channels. `padding` is such a row. Fills each row of `patches` with the taps of one
// output pixel, from pixel `first` on.
void GatherPatches(const Windows& windows, Matrix<const std::byte> images, const std::byte* padding,
                   int64_t first, Matrix<std::byte> patches);

// col2im: the reverse, for one image. Adds each tap of each patch to the pixel that it would have
// come from. A pixel gets its terms in the order of the patches.
void AddPatches(const Windows& windows, Matrix<const float> patches, int64_t first,
                Matrix<float> image);

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_F32_PATCHES_H_
