// Random geometry for convolutions and pools, and a naive reading of it.

#ifndef RAGTIME_TESTS_KERNELS_RANDOM_WINDOWS_H_
#define RAGTIME_TESTS_KERNELS_RANDOM_WINDOWS_H_

#include "kernels/window.h"
#include "tests/random.h"

namespace ragtime::kernels {

// Half of the kernels are the tuned ones. Pads may be wider than the kernel, or the input.
inline WindowAxis RandomAxis(Random& random, int64_t longest) {
  const bool tuned = random.Coin();
  WindowAxis axis = {.input = random.Int(1, longest),
                     .kernel = tuned ? 3 + 2 * random.Int(0, 1) : random.Int(1, 7),
                     .stride = random.Int(1, tuned ? 2 : 4),
                     .dilation = tuned ? 1 : random.Int(1, 3),
                     .pad_begin = random.Int(0, 4),
                     .pad_end = random.Int(0, 4)};
  const int64_t room =
      axis.input + axis.pad_begin + axis.pad_end - (axis.kernel - 1) * axis.dilation - 1;
  axis.output = room / axis.stride + 1;
  return room < 0 ? RandomAxis(random, longest) : axis;
}

// The pixel of one image that a tap of a window reads, or -1 in the padding.
inline int64_t Source(const Windows& windows, int64_t pixel, int64_t tap) {
  int64_t source = 0;
  int64_t stride = 1;
  for (const WindowAxis& axis : {windows.x, windows.y, windows.z}) {
    const int64_t at =
        pixel % axis.output * axis.stride + tap % axis.kernel * axis.dilation - axis.pad_begin;
    if (at < 0 || at >= axis.input) return -1;
    source += at * stride;
    stride *= axis.input;
    pixel /= axis.output;
    tap /= axis.kernel;
  }
  return source;
}

}  // namespace ragtime::kernels

#endif  // RAGTIME_TESTS_KERNELS_RANDOM_WINDOWS_H_
