// Convolutions, products and pools of a whole minibatch, each in one launch.
//
// Images are channels-last, with one or two axes. Each output has one accumulator, filled in one
// order, so an item has the same bits in any company.

#ifndef RAGTIME_KERNELS_OPENCL_WINDOWS_H_
#define RAGTIME_KERNELS_OPENCL_WINDOWS_H_

#include <optional>
#include <vector>

#include "kernels/f32/activation.h"
#include "kernels/opencl/stream.h"
#include "kernels/window.h"

namespace ragtime::opencl {

// The images of a minibatch. Their windows differ only in their sizes and pads or, for pools that
// skip the padding, in kernels that are as large as the image.
struct Images {
  struct Item {
    int64_t count;
    kernels::Windows windows;
    int64_t input_offset;  // In elements.
    int64_t residual_offset = 0;
  };

  Storage storage;
  Memory input;
  std::vector<Item> items;
  Memory output;  // Gets the items back to back.
  // Whether any operand may be in image memory. The output may only if the filters write quads.
  bool takes_image_memory = false;
};

// The shape of a convolution's weights. A product is a convolution of one tap.
struct Filters {
  bool depthwise() const { return groups > 1 && channels == 1; }
  bool writes_quads() const { return (depthwise() ? groups * filters : filters) % kQuad == 0; }

  int64_t PackedSize() const;
  // Where the weight of one channel of one tap belongs among packed weights, or the bias.
  int64_t WeightPlace(int64_t filter, int64_t tap, int64_t channel) const;
  int64_t BiasPlace(int64_t filter) const;

  int64_t groups;
  int64_t channels;  // Of the input, in each group.
  int64_t filters;   // In each group.
  int64_t taps;
};

// The outputs that one work group of a dense convolution computes, and each of its threads.
struct Tile {
  int rows, columns;
  int thread_rows, thread_columns;
};
inline constexpr Tile kLargeTile = {128, 64, 8, 8};
inline constexpr Tile kMediumTile = {64, 64, 8, 4};
inline constexpr Tile kNarrowTile = {128, 32, 8, 4};
inline constexpr Tile kSmallTile = {32, 32, 4, 4};  // Only this one has Stream::kFewThreads.
inline constexpr Tile kTiles[] = {kLargeTile, kMediumTile, kNarrowTile, kSmallTile};

// output = activation(input * weights + bias + residual). Halves are rounded before the residual.
struct Convolution {
  absl::Status Run(Stream& stream) const;

  Images images;
  Filters filters;
  Memory weights;
  Memory residual;  // May be null.
  kernels::Activation activation;
  Memory slopes;             // Those of the activation, or null.
  std::optional<Tile> tile;  // By default, the one that suits the sizes. All give the same bits.
  // Whether a later launch adds the residual. The output is then a buffer, and keeps the subnormal
  // sums that an addition in this launch would see.
  bool is_partial = false;
};

// With image memory, the channels and the offsets must be multiples of four.
absl::Status RunPool(Stream& stream, const Images& images, int64_t channels, Pooling pooling);

}  // namespace ragtime::opencl

#endif  // RAGTIME_KERNELS_OPENCL_WINDOWS_H_
