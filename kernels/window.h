// Where the windows of a convolution or a pool lie.

#ifndef RAGTIME_KERNELS_WINDOW_H_
#define RAGTIME_KERNELS_WINDOW_H_

#include <algorithm>
#include <array>
#include <cstdint>

namespace ragtime::kernels {

// The windows along one axis. The default stands for an axis that the image does not have.
struct WindowAxis {
  struct Taps {
    int64_t count() const { return last - first; }
    bool operator==(const Taps&) const = default;

    int64_t first;
    int64_t last;  // This is one past the last tap, and is at least `first`.
  };

  // The position in the input that a tap of a window reads. It may lie in the padding.
  int64_t At(int64_t window, int64_t tap) const {
    return window * stride - pad_begin + tap * dilation;
  }

  // The taps of a window that read positions from `low` up to `high`.
  Taps Within(int64_t window, int64_t low, int64_t high) const {
    const auto taps_before = [&](int64_t position) {
      const int64_t distance = std::max<int64_t>(position - At(window, 0), 0);
      return std::min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, kernel);
    };
    return {taps_before(low), taps_before(high)};
  }
  Taps Inside(int64_t window) const { return Within(window, 0, input); }

  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

// The longest run of windows, from `first` on and before `end`, that have the same taps inside the
// input.
struct Stretch {
  Stretch(const WindowAxis& axis, int64_t first, int64_t end)
      : first(first), taps(axis.Inside(first)) {
    // Taps enter and leave the input in order, so a binary search can find the end of the run.
    for (int64_t step = end - first - 1; step > 0; step /= 2) {
      while (first + count + step <= end && axis.Inside(first + count + step - 1) == taps)
        count += step;
    }
  }

  int64_t first;
  int64_t count = 1;
  WindowAxis::Taps taps;
};

// The windows along all three axes. A 2D image has no z axis, and a 1D image has only x.
struct Windows {
  int64_t input_pixels() const { return z.input * y.input * x.input; }
  int64_t output_pixels() const { return z.output * y.output * x.output; }
  int64_t taps() const { return z.kernel * y.kernel * x.kernel; }

  // Returns the divisor of an average pool's output pixel. Positions that ceil_mode adds beyond the
  // pads never count.
  double CountTaps(int64_t pixel, bool counts_padding) const {
    double count = 1;
    for (const WindowAxis& axis : {x, y, z}) {
      const int64_t window = pixel % axis.output;
      pixel /= axis.output;
      const WindowAxis::Taps taps =
          counts_padding ? axis.Within(window, -axis.pad_begin, axis.input + axis.pad_end)
                         : axis.Inside(window);
      count *= static_cast<double>(taps.count());
    }
    return count;
  }

  // Calls visit(tap, input pixel) for each tap of an output pixel that lies inside the input. Taps
  // and pixels are numbered in row-major order.
  template <typename Visitor>
  void ForEachTap(int64_t pixel, const Visitor& visit) const {
    const int64_t line = pixel / x.output;
    const int64_t ox = pixel % x.output, oy = line % y.output, oz = line / y.output;
    const WindowAxis::Taps zs = z.Inside(oz), ys = y.Inside(oy), xs = x.Inside(ox);
    for (int64_t kz = zs.first; kz < zs.last; ++kz) {
      for (int64_t ky = ys.first; ky < ys.last; ++ky) {
        const int64_t start = (z.At(oz, kz) * y.input + y.At(oy, ky)) * x.input;
        for (int64_t kx = xs.first; kx < xs.last; ++kx) {
          visit((kz * y.kernel + ky) * x.kernel + kx, start + x.At(ox, kx));
        }
      }
    }
  }

  WindowAxis z, y, x;
};

}  // namespace ragtime::kernels

#endif  // RAGTIME_KERNELS_WINDOW_H_
