// 3x3 convolution with a stride of 1, by Winograd's F(4x4, 3x3). A tile of 4x4 outputs takes 36
// multiplications where a direct convolution takes 144. A tile's patch of the input, and the
// filters, are transformed to 36 points, multiplied point by point, and transformed back.
//
// Rounding errors are about ten times those of a direct convolution. A NaN or an infinity in a
// patch would reach its whole tile, so such a tile is computed directly. A tile has the same bits
// whatever other tiles are computed with it.
//
// Transformed filters need FP32, and four times as many numbers. So filters of 16 bits are stored
// as they are, and each block of tiles transforms them again, a piece at a time.

#ifndef RAGTIME_KERNELS_WINOGRAD_WINOGRAD_H_
#define RAGTIME_KERNELS_WINOGRAD_WINOGRAD_H_

#include <cstdint>

#include "kernels/f32/activation.h"
#include "kernels/panels/tiles.h"
#include "kernels/tiling.h"
#include "kernels/window.h"

namespace ragtime::kernels {

// Where a tile lies.
struct WinogradTile {
  // Returns the number of tiles in one image. Tiles are numbered consecutively across all the
  // images.
  static int64_t Count(const Windows& windows) {
    return CeilDiv(windows.y.output, kWinogradTile) * CeilDiv(windows.x.output, kWinogradTile);
  }

  const Windows& windows;
  int64_t index;
};

struct Winograd {
  static constexpr int kPoints = kWinogradPatch * kWinogradPatch;
  // This is also the least number of filters.
  static constexpr int64_t kLeastChannels = kCacheLineFloats;

  // PackedSize counts floats. The weights are filters x channels x 3 x 3, and `bias` may be null.
  // `storage` must start as zeros.
  int64_t PackedSize() const;
  void Pack(const float* weights, const float* bias, float* storage) const;

  // These return the number of floats that one tile has at all points, before and after the GEMMs.
  // The extra cache line keeps neighbouring tiles out of each other's cache sets.
  int64_t patch_size() const { return kPoints * channels + kCacheLineFloats; }
  int64_t sums_size() const { return kPoints * filters + kCacheLineFloats; }

  // The input transform, one of the tasks into which the GEMMs are cut, and the output transform.
  // `spare` is scratch space of patch_size() floats for Forward, and of sums_size() floats for
  // Back.
  void Forward(const WinogradTile& tile, const float* images, float* spare, float* patch) const;
  int64_t tasks() const;
  void Multiply(int64_t task, const float* patches, int64_t tiles, float* sums) const;
  void Back(const WinogradTile& tile, const float* sums, const float* residual,
            const Activation& activation, float* spare, float* images) const;

  // Whether a tile's patch was finite at all points. If not, Direct must take the place of Back.
  bool IsFinite(const float* sums) const;
  void Direct(const WinogradTile& tile, const float* inputs, const float* residual,
              const Activation& activation, float* images) const;

  Isa isa;
  int64_t channels;
  int64_t filters;
  FloatFormat format = FloatFormat::kFp32;  // The weights must fit it.
  const float* packed = nullptr;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_WINOGRAD_WINOGRAD_H_
