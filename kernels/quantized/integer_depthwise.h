// Exact sums of a depthwise convolution of bytes, on one channels-last image.
//
// VNNI has a kernel for the usual window. For the others, floats multiply and add as quickly as
// anything else that is wide enough: a band of the input is copied with its padding, so that one
// kernel takes all of its windows, and the bytes are widened in registers.

#ifndef RAGTIME_KERNELS_QUANTIZED_INTEGER_DEPTHWISE_H_
#define RAGTIME_KERNELS_QUANTIZED_INTEGER_DEPTHWISE_H_

#include "kernels/quantized/integers.h"
#include "kernels/window.h"

namespace ragtime::kernels {

struct IntegerDepthwise {
  // With more, a sum could pass 2^24 and be rounded.
  static constexpr int64_t kMostTaps = (1 << 24) / (255 * 255);

  // How many lines of the output to compute at a time, and the words of scratch space for that.
  int64_t BandLines() const;
  int64_t ScratchSize() const;

  // The sums of up to BandLines lines, somewhere in `scratch`.
  Matrix<const int32_t> Run(int64_t begin, int64_t end, int32_t* scratch) const;

  // Whether a tile has a kernel that goes straight to bytes, given weights from -128 to 127.
  bool Suits(const WordTile& tile) const;
  // Any number of lines, to the output of `scaling`.
  void Run(const WordTile& tile, int64_t begin, int64_t end, WordScaling scaling) const;

  Isa isa;
  Windows windows;  // They have no z axis.
  int64_t channels;
  const uint8_t* input;
  ZeroPoint code;
  const float* weights;  // Less their zero points: a row of totals, and then one for each tap.
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_QUANTIZED_INTEGER_DEPTHWISE_H_
