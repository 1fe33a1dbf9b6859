// Exact sums of a depthwise convolution of bytes, on one channels-last image.
//
// A dot product of words has nothing to add up here, and floats multiply and add as quickly as
// anything else that is wide enough. A band of the input is copied with its padding, so that one
// kernel takes all of its windows, and the bytes are widened in registers.

#ifndef RAGTIME_KERNELS_WORDS_INTEGER_DEPTHWISE_H_
#define RAGTIME_KERNELS_WORDS_INTEGER_DEPTHWISE_H_

#include "kernels/window.h"
#include "kernels/words/integers.h"

namespace ragtime::kernels {

struct IntegerDepthwise {
  // With more, a sum could pass 2^24 and be rounded.
  static constexpr int64_t kMostTaps = (1 << 24) / (255 * 255);

  // How many lines of the output to compute at a time, and the words of scratch space for that.
  int64_t BandLines() const;
  int64_t ScratchSize() const;

  // The sums of up to BandLines lines, somewhere in `scratch`.
  Matrix<const int32_t> Run(int64_t begin, int64_t end, int32_t* scratch) const;

  Isa isa;
  Windows windows;  // They have no z axis.
  int64_t channels;
  const uint8_t* input;
  ByteCode code;
  const float* weights;  // Less their zero points: a row of totals, and then one for each tap.
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_WORDS_INTEGER_DEPTHWISE_H_
