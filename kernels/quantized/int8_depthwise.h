// An int8 depthwise convolution of one NHWC image, with exact sums. tiles/depthwise.h has the inner
// loops.

#ifndef RAGTIME_KERNELS_QUANTIZED_INT8_DEPTHWISE_H_
#define RAGTIME_KERNELS_QUANTIZED_INT8_DEPTHWISE_H_

#include "kernels/quantized/int8_gemm.h"
#include "kernels/window.h"

namespace ragtime::kernels {

// The layout of the packed weights. Each row has a word for each channel. The first row has the
// totals of the weights. Then, for each column of the window, come the rows of its taps, which fill
// words as the values along k do in the tile's GEMM.
struct DepthwiseWeights {
  // The scratch space grows with the window, so a larger one should run as a GEMM.
  static constexpr int64_t kMostTaps = 1024;

  // Returns the fastest tile for such weights, where `symmetric` is as in PackedInt8Gemm.
  static const GemmTile& TileFor(Isa isa, bool symmetric);

  int64_t taps_in_word() const { return tile->encoding == Encoding::kInt16 ? 2 : 4; }
  int64_t words() const { return CeilDiv(height, taps_in_word()); }
  int64_t stride() const { return RoundUp(channels, kDepthwiseChannels); }
  int64_t size() const { return (1 + width * words()) * stride(); }

  // Packs one channel's taps, which come line after line. `packed` starts as zeros.
  void Pack(const uint8_t* taps, int64_t channel, ZeroPoint zero_point, uint32_t* packed) const;

  const GemmTile* tile;
  int64_t channels;
  int64_t height, width;
};

struct Int8Depthwise {
  // These return how many output lines to compute at a time, and how many 32-bit words of scratch
  // space that takes.
  int64_t BandLines() const;
  int64_t ScratchSize() const;

  // Computes the sums of up to BandLines() output lines. The result lies in `scratch`.
  Matrix<const int32_t> Run(int64_t begin, int64_t end, uint32_t* scratch) const;
  // Stores the same lines through an epilogue that has an int8 output. The channels must be a
  // multiple of kDepthwiseChannels.
  void Run(int64_t begin, int64_t end, uint32_t* scratch, const TileEpilogue& epilogue) const;

  DepthwiseWeights layout;
  const uint32_t* weights;
  Windows windows;  // They have no z axis.
  const uint8_t* input;
  ZeroPoint zero_point;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_INT8_DEPTHWISE_H_
