// The exact sums of an int8 depthwise convolution, on one NHWC image.
//
// The VNNI tiles have a kernel for 3x3 windows. The general kernel widens the bytes to FP32 in
// registers, since FP32 multiplies and adds as quickly as any other type that is wide enough. It
// first copies a band of input lines with their padding, so that no window is a special case.

#ifndef RAGTIME_KERNELS_QUANTIZED_INT8_DEPTHWISE_H_
#define RAGTIME_KERNELS_QUANTIZED_INT8_DEPTHWISE_H_

#include "kernels/quantized/int8_gemm.h"
#include "kernels/window.h"

namespace ragtime::kernels {

struct Int8Depthwise {
  // With more taps than this, a sum could exceed 2^24 and be rounded.
  static constexpr int64_t kMostTaps = (1 << 24) / (255 * 255);

  // These return how many output lines to compute at a time, and how many 32-bit words of scratch
  // space that takes.
  int64_t BandLines() const;
  int64_t ScratchSize() const;

  // Computes the sums of up to BandLines() output lines. The result lies in `scratch`.
  Matrix<const int32_t> Run(int64_t begin, int64_t end, int32_t* scratch) const;

  // Whether the tile has a kernel that computes this convolution straight to int8. The caller must
  // also check that the weights lie from -128 to 127.
  bool Suits(const GemmTile& tile) const;
  // Runs the tile's kernel on any number of lines, and stores them through `epilogue`.
  void Run(const GemmTile& tile, int64_t begin, int64_t end, TileEpilogue epilogue) const;

  Isa isa;
  Windows windows;  // They have no z axis.
  int64_t channels;
  const uint8_t* input;
  ZeroPoint zero_point;
  // The weights, with their zero points subtracted. The first row has each channel's total, and
  // then there is a row for each tap.
  const float* weights;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_INT8_DEPTHWISE_H_
