// 1D convolution with a stride of 1, by Winograd's F(4, 4). The kernel is cut into segments of four
// taps. Each segment takes 7 multiplications for a tile of four outputs, where a direct convolution
// takes 16. Segments and tiles have the same length, so all segments share the transformed input.
// With a dilation of d, every d-th pixel belongs to the same phase, which is convolved by itself.
//
// Rounding errors are about four times those of a direct convolution. An output's bits depend on
// the sequence alone, and not on how its blocks are divided among threads.

#ifndef RAGTIME_KERNELS_WINOGRAD_WINOGRAD_1D_H_
#define RAGTIME_KERNELS_WINOGRAD_WINOGRAD_1D_H_

#include <cstdint>

#include "kernels/f32/activation.h"
#include "kernels/window.h"

namespace ragtime::kernels {

struct Winograd1d {
  static constexpr int kTile = 4;
  static constexpr int kPoints = 2 * kTile - 1;
  // The interpolation points are plus and minus each of these in turn, and then infinity.
  static constexpr float kPairs[] = {0.25F, 0.875F, 1.75F};
  // This is also the least number of filters.
  static constexpr int64_t kLeastChannels = 16;
  // With fewer outputs in a phase, reading the larger weights costs more than they save.
  static constexpr int64_t kLeastOutputs = 64;

  // One NWC sequence. The output overlaps nothing.
  struct Sequence {
    WindowAxis x;
    const float* input;
    const float* residual;
    Activation activation;
    float* output;
  };

  // PackedSize counts floats. The weights are filters x channels x taps, and `bias` may be null.
  // `storage` must start as zeros.
  int64_t PackedSize() const;
  void Pack(const float* weights, const float* bias, float* storage) const;

  // A block is some consecutive tiles of one phase. ScratchSize counts floats.
  int64_t Blocks(const WindowAxis& x) const;
  int64_t ScratchSize(const WindowAxis& x) const;

  // Computes one block. Returns false, and computes nothing, if it meets a NaN or an infinity,
  // which would reach outputs whose windows do not hold it.
  bool Run(const Sequence& sequence, int64_t block, float* scratch) const;

  Isa isa;
  int64_t channels;
  int64_t filters;
  int64_t taps;
  const float* packed = nullptr;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_WINOGRAD_WINOGRAD_1D_H_
