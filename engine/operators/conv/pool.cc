// MaxPool, AveragePool and LpPool.

#include <algorithm>
#include <cmath>

#include "engine/framework/batched_operator.h"
#include "engine/operators/conv/channels_first.h"
#include "engine/operators/conv/geometry.h"
#include "engine/tensor/lines.h"
#include "kernels/f32/max_pool.h"

namespace ragtime::ops {
namespace {

using kernels::Windows;

// The base of the pools. It divides the output pixels of all the items among threads.
class Pool : public BatchedOperator {
 public:
  explicit Pool(NodeReader& node) : geometry_(node, Geometry::kPool) {}

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    const Dims kernel(geometry_.kernel().begin(), geometry_.kernel().end());
    RAGTIME_ASSIGN_OR_RETURN(out[0].shape, geometry_.OutputShape(in[0].shape, kernel));
    out.back().shape = out[0].shape;
    return absl::OkStatus();
  }

  bool CanBatch(ValueInfos /*in*/) const override { return true; }

  absl::Status ComputeBatch(absl::Span<OpContext> items, Workspace& workspace) const override {
    std::vector<int64_t> starts = {0};
    int64_t cost = 0;  // Of the output pixel with the largest window.
    for (OpContext& context : items) {
      starts.push_back(starts.back() + context.output().size() / context.output().shape().back());
      const Shape& shape = context.input(0).shape();
      int64_t window = shape.back();
      for (size_t axis = 0; axis < geometry_.kernel().size(); ++axis)
        window *= std::min(geometry_.kernel()[axis], shape[1 + axis]);
      cost = std::max(cost, window);
    }
    workspace.parallel().For(starts.back(), cost, [&](int64_t begin, int64_t end) {
      for (size_t i = 0; i < items.size(); ++i) {
        if (begin >= starts[i + 1] || end <= starts[i]) continue;
        const Windows windows = geometry_.Resolve(items[i].input(0).shape(), geometry_.kernel());
        Run(items[i], windows, std::max(begin, starts[i]) - starts[i],
            std::min(end, starts[i + 1]) - starts[i]);
      }
    });
    return absl::OkStatus();
  }

 protected:
  // Computes a range of one item's output pixels, which are numbered consecutively across its
  // images.
  virtual void Run(OpContext& context, const Windows& windows, int64_t begin,
                   int64_t end) const = 0;

  // Sets each output pixel to `first`, and then folds each input pixel of its window into it.
  template <typename T, typename Fold>
  static void FoldWindows(OpContext& context, const Windows& windows, int64_t begin, int64_t end,
                          T first, const Fold& fold) {
    const int64_t channels = context.output().shape().back();
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      const std::ldiv_t place = std::div(pixel, windows.output_pixels());
      const T* image = context.input(0).data<T>() + place.quot * windows.input_pixels() * channels;
      T* to = context.output().mutable_data<T>() + pixel * channels;
      std::fill_n(to, channels, first);
      windows.ForEachTap(place.rem, [=](int64_t /*tap*/, int64_t source) {
        const T* from = image + source * channels;
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) to[c] = fold(to[c], from[c]);
      });
    }
  }

 private:
  const Geometry geometry_;
};

constexpr TypeSet kComparable = kFloats | kInt8Types;
constexpr double kLowest = -std::numeric_limits<double>::infinity();

}  // namespace

// The padding is ignored. A window that holds a NaN gives NaN, and any other gives the first of its
// largest values.
class MaxPool : public Pool {
 public:
  explicit MaxPool(NodeReader& node)
      : Pool(node), isa_(node.isa()), column_major_(node.Flag("storage_order")) {}

  DType OutputType(ValueInfos in, int output) const override {
    return output == 0 ? in[0].dtype : DType::kInt64;
  }

 private:
  void Run(OpContext& context, const Windows& windows, int64_t begin, int64_t end) const override {
    const DType dtype = context.input(0).dtype();
    const int64_t channels = context.output().shape().back();
    if (dtype == DType::kFloat32 && context.output_count() == 1 &&
        kernels::MaxPool::Fits(isa_, windows, channels)) {
      kernels::MaxPool{isa_, windows, channels, context.input(0).data<float>(),
                       context.output().mutable_data<float>()}
          .Run(begin, end);
      return;
    }
    Dispatch<kComparable>(dtype, [&]<typename T>(T) {
      if (context.output_count() > 1) {
        MaxWithIndices(context, windows, begin, end, Convert<T>(kLowest));
        return;
      }
      // NOLINTNEXTLINE(misc-redundant-expression): unlike isnan and ||, this is vectorised.
      FoldWindows(context, windows, begin, end, Convert<T>(kLowest),
                  [](T best, T x) { return ((x > best) | (x != x)) ? x : best; });
    });
  }

  template <typename T>
  void MaxWithIndices(OpContext& context, const Windows& windows, int64_t begin, int64_t end,
                      T lowest) const {
    const int64_t channels = context.output().shape().back();
    const int64_t pixels = windows.input_pixels();
    for (int64_t at = begin * channels; at < end * channels; ++at) {
      const int64_t channel = at % channels;
      const std::ldiv_t place = std::div(at / channels, windows.output_pixels());
      const T* plane = context.input(0).data<T>() + place.quot * pixels * channels + channel;
      int64_t best = -1;
      windows.ForEachTap(place.rem, [&](int64_t /*tap*/, int64_t source) {
        if (best < 0 || Above(plane[source * channels], plane[best * channels])) best = source;
      });
      context.output().mutable_data<T>()[at] = best < 0 ? lowest : plane[best * channels];
      if (context.output_count() == 1) continue;
      // An index is a flat position in the whole input, in ONNX's NCHW order.
      context.output(1).mutable_data<int64_t>()[at] =
          best < 0 ? -1
                   : (place.quot * channels + channel) * pixels +
                         (column_major_ ? ColumnMajor(windows, best) : best);
    }
  }

  static int64_t ColumnMajor(const Windows& windows, int64_t pixel) {
    const int64_t line = pixel / windows.x.input;
    return (pixel % windows.x.input * windows.y.input + line % windows.y.input) * windows.z.input +
           line / windows.y.input;
  }

  const kernels::Isa isa_;
  const bool column_major_;
};

class AveragePool : public Pool {
 public:
  explicit AveragePool(NodeReader& node)
      : Pool(node), counts_padding_(node.Flag("count_include_pad")) {}

 private:
  void Run(OpContext& context, const Windows& windows, int64_t begin, int64_t end) const override {
    const int64_t channels = context.output().shape().back();
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T zero) {
      for (int64_t pixel = begin; pixel < end; ++pixel) {
        FoldWindows(context, windows, pixel, pixel + 1, zero, std::plus<T>());
        const auto count = static_cast<T>(windows.CountTaps(pixel, counts_padding_));
        T* sums = context.output().mutable_data<T>() + pixel * channels;
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) sums[c] /= count;
      }
    });
  }

  const bool counts_padding_;
};

class LpPool : public Pool {
 public:
  explicit LpPool(NodeReader& node) : Pool(node), p_(node.Int("p", 2)) {
    if (p_ < 1) node.Fail(Invalid("p must be positive"));
  }

 private:
  void Run(OpContext& context, const Windows& windows, int64_t begin, int64_t end) const override {
    const int64_t channels = context.output().shape().back();
    Dispatch<kFloats>(context.input(0).dtype(), [&]<typename T>(T zero) {
      const auto p = static_cast<T>(p_);
      // A power takes so long that the range needs checkpoints of its own.
      Pacer pacer(context.parallel());
      for (int64_t pixel = begin; pixel < end && pacer.Continue(16 * channels); ++pixel) {
        FoldWindows(context, windows, pixel, pixel + 1, zero,
                    [p](T sum, T x) { return sum + std::pow(std::abs(x), p); });
        T* sums = context.output().mutable_data<T>() + pixel * channels;
        for (int64_t c = 0; c < channels; ++c) sums[c] = std::pow(sums[c], 1 / p);
      }
    });
  }

  const int64_t p_;
};

std::unique_ptr<Operator> MakeLpPool(NodeReader& node) { return Make<LpPool>(node); }
std::unique_ptr<Operator> MakeNchwLpPool(NodeReader& node) {
  return Make<ChannelsFirst<LpPool>>(node);
}
std::unique_ptr<Operator> MakeMaxPool(NodeReader& node) { return Make<MaxPool>(node); }
std::unique_ptr<Operator> MakeAveragePool(NodeReader& node) { return Make<AveragePool>(node); }
std::unique_ptr<Operator> MakeNchwMaxPool(NodeReader& node) {
  return Make<ChannelsFirst<MaxPool>>(node);
}
std::unique_ptr<Operator> MakeNchwAveragePool(NodeReader& node) {
  return Make<ChannelsFirst<AveragePool>>(node);
}

}  // namespace ragtime::ops
