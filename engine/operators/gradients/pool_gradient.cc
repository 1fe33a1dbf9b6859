// ragtime.MaxPoolGradient and ragtime.AveragePoolGradient. Windows may overlap, so their shares are
// added up in the order of the windows, and threads divide only the images and the channels.

#include <algorithm>

#include "engine/operators/conv/geometry.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

class PoolGradient : public Operator {
 public:
  PoolGradient(NodeReader& node, bool is_max)
      : geometry_(node, Geometry::kPool),
        is_max_(is_max),
        counts_padding_(node.Flag("count_include_pad")) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims kernel(geometry_.kernel().begin(), geometry_.kernel().end());
    RAGTIME_ASSIGN_OR_RETURN(const Dims pooled, geometry_.OutputShape(in[0].shape, kernel));
    if (!MayEqual(pooled, in[1].shape)) return Invalid("the gradient has another shape");
    out[0].shape = in[0].shape;
    return absl::OkStatus();
  }

  absl::Status Compute(OpContext& context) const override {
    const Tensor& x = context.input(0);
    const kernels::Windows windows = geometry_.Resolve(x.shape(), geometry_.kernel());
    const int64_t channels = x.shape().back(), blocks = kernels::CeilDiv(channels, kBlock);
    Dispatch<kFloats>(x.dtype(), [&]<typename T>(T) {
      std::fill_n(context.output().mutable_data<T>(), x.size(), 0);
      const auto run = [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t image = task / blocks, first = task % blocks * kBlock;
          const int64_t at = image * windows.input_pixels() * channels + first;
          const T* dy = context.input(1).data<T>() + image * windows.output_pixels() * channels;
          const Block<T> block = {x.data<T>() + at, context.output().mutable_data<T>() + at,
                                  std::min(kBlock, channels - first), channels};
          SpreadWindows(windows, dy + first, block, context.parallel());
        }
      };
      context.parallel().For(x.shape()[0] * blocks, windows.input_pixels() * kBlock, run);
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlock = 64;

  // Some neighbouring channels of one image.
  template <typename T>
  struct Block {
    const T* x;
    T* dx;
    int64_t channels;
    int64_t pixel_stride;
  };

  template <typename T>
  void SpreadWindows(const kernels::Windows& windows, const T* dy, const Block<T>& block,
                     Parallel& parallel) const {
    Pacer pacer(parallel);
    const int64_t cost = std::min(windows.taps(), windows.input_pixels()) * block.channels;
    for (int64_t pixel = 0; pixel < windows.output_pixels() && pacer.Continue(cost); ++pixel) {
      const T* own = dy + pixel * block.pixel_stride;
      if (is_max_) {
        ToHighest(windows, pixel, own, block);
      } else {
        ToAll(windows, pixel, own, block);
      }
    }
  }

  // As in the forward pool, a NaN is above any number.
  template <typename T>
  static void ToHighest(const kernels::Windows& windows, int64_t pixel, const T* dy,
                        const Block<T>& block) {
    T highest[kBlock];
    int32_t places[kBlock];
    bool is_empty = true;
    windows.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t source) {
      const auto place = static_cast<int32_t>(source * block.pixel_stride);
      const T* x = block.x + place;
      if (std::exchange(is_empty, false)) {
        std::copy_n(x, block.channels, highest);
        std::fill_n(places, block.channels, place);
        return;
      }
#pragma omp simd
      for (int64_t c = 0; c < block.channels; ++c) {
        const T best = highest[c];
        // NOLINTNEXTLINE(misc-redundant-expression): unlike isnan and &&, this is vectorised.
        const bool is_above = !(x[c] <= best) & (best == best);
        highest[c] = is_above ? x[c] : best;
        places[c] = is_above ? place : places[c];
      }
    });
    for (int64_t c = 0; c < block.channels && !is_empty; ++c) block.dx[places[c] + c] += dy[c];
  }

  template <typename T>
  void ToAll(const kernels::Windows& windows, int64_t pixel, const T* dy,
             const Block<T>& block) const {
    const auto count = static_cast<T>(windows.CountTaps(pixel, counts_padding_));
    windows.ForEachTap(pixel, [&](int64_t /*tap*/, int64_t source) {
      T* dx = block.dx + source * block.pixel_stride;
#pragma omp simd
      for (int64_t c = 0; c < block.channels; ++c) dx[c] += dy[c] / count;
    });
  }

  const Geometry geometry_;
  const bool is_max_;
  const bool counts_padding_;
};

std::unique_ptr<Operator> MakeMaxPoolGradient(NodeReader& node) {
  return std::make_unique<PoolGradient>(node, /*is_max=*/true);
}
std::unique_ptr<Operator> MakeAveragePoolGradient(NodeReader& node) {
  return std::make_unique<PoolGradient>(node, /*is_max=*/false);
}

}  // namespace ragtime::ops
