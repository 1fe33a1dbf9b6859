// Packs and multiplies float weights of any FloatFormat, for convolutions and recurrent cells. FP32
// goes to the GEMM of f32/gemm.h, and 16 bits to that of gemm.h. The two give the same bits.

#ifndef RAGTIME_KERNELS_PANELS_ANY_FLOATS_H_
#define RAGTIME_KERNELS_PANELS_ANY_FLOATS_H_

#include "kernels/f32/gemm.h"
#include "kernels/panels/tiles.h"
#include "kernels/tiling.h"

namespace ragtime::kernels {

// The layout of a matrix together with its bias, which is FP32 in every format.
struct FloatLayout {
  // Returns the number of 32-bit words that the two take.
  int64_t size() const;
  int64_t panels() const;

  // Packs whole rows from `first` on into `storage`, which starts as zeros. Their values must fit
  // the format. `bias` may be null, and is packed with row 0.
  void Pack(Matrix<const float> rows, int64_t first, const float* bias, float* storage) const;
  // Packs a convolution's weights, which are columns x channels x taps. A row of the GEMM's input
  // keeps the channels of each tap together.
  void PackFilters(const float* filters, int64_t taps, const float* bias, float* storage) const;

  // With 16 bits, the bias comes first, and the panels of tiles.h start at this word.
  int64_t panels_start() const { return RoundUp(columns, kPanelColumns); }

  Isa isa;
  FloatFormat format;
  int64_t depth;
  int64_t columns;
};

// The weights of `gemm` are those that a FloatLayout of this format has packed.
struct FloatGemm {
  // These are as a Gemm's.
  int64_t tiles() const;
  void Run(int64_t begin, int64_t end) const;

  FloatFormat format;
  Gemm gemm;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_PANELS_ANY_FLOATS_H_
