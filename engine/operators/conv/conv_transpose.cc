// ConvTranspose. A GEMM computes what each input pixel adds to its window of the output, for a
// block of pixels at a time. The windows are then added up in the order of the pixels.
// Threads divide the output, so each sum has that order however many there are.

#include <algorithm>
#include <cstdlib>

#include "engine/operators/conv/channels_first.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/copy.h"
#include "kernels/f32/patches.h"
#include "kernels/f32/transpose.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

class ConvTranspose : public Convolution {
 public:
  explicit ConvTranspose(NodeReader& node)
      : Convolution(node, Geometry::kConvTranspose,
                    FilterPacker("transposed filters", {kWeights, kBias})) {}

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    const Filters filters = FiltersOf(in);
    const char* dense = filters.is_narrow() ? "product (16-bit weights)" : "product";
    return {IsDepthwise(filters) ? "" : dense,
            NumElements(in[kX].shape) * filters.taps() * filters.filters};
  }

 private:
  // Each group then has one channel and one filter, which is too little for a GEMM.
  static bool IsDepthwise(const Filters& filters) {
    return filters.channels == 1 && filters.filters == 1 && filters.groups > 1;
  }

  int64_t FloatColumns(const Filters& filters) const override {
    return IsDepthwise(filters) ? 0 : filters.filters * filters.taps();
  }

  kernels::FloatLayout GroupLayout(const Filters& filters) const {
    return {isa_, filters.format, filters.channels, FloatColumns(filters)};
  }

  int64_t GroupSize(const Filters& filters) const {
    return IsDepthwise(filters) ? filters.taps() : GroupLayout(filters).size();
  }

  // The packed weights are each group's panels, and then the bias. Depthwise ones have a row for
  // each tap in place of the panels.
  int64_t PackedSize(const Filters& filters) const override {
    return filters.groups * (GroupSize(filters) + filters.filters);
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& all) const override {
    const float* weights = in[kWeights].tensor->data<float>();
    auto* packed = all.mutable_data<float>();
    if (in[kBias].present()) {
      std::copy_n(in[kBias].tensor->data<float>(), filters.columns(),
                  packed + filters.groups * GroupSize(filters));
    }
    const int64_t taps = filters.taps();
    if (IsDepthwise(filters)) {
      kernels::CopyTransposed({weights, filters.groups, taps}, {packed, taps, filters.groups});
      return;
    }
    const kernels::FloatLayout layout = GroupLayout(filters);
    std::vector<float> row(layout.columns);  // It keeps the filters of each tap together.
    for (int64_t group = 0; group < filters.groups; ++group, packed += layout.size()) {
      for (int64_t channel = 0; channel < filters.channels; ++channel, weights += layout.columns) {
        kernels::CopyTransposed({weights, filters.filters, taps},
                                {row.data(), taps, filters.filters});
        layout.Pack({row.data(), 1, layout.columns}, channel, /*bias=*/nullptr, packed);
      }
    }
  }

  // Some consecutive slices of one output image, across its first spatial axis, as an image of
  // their own. Its input is those slices whose windows reach into it.
  struct Band {
    kernels::Windows windows;
    const float* input;
    float* sums;
  };

  static kernels::WindowAxis& FirstAxis(const Filters& filters, kernels::Windows& windows) {
    const size_t rank = filters.kernel.size();
    return rank == 1 ? windows.x : rank == 2 ? windows.y : windows.z;
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& /*workspace*/) const override {
    for (OpContext& context : items) {
      const Shape shape = SumsShape(filters, context.input(kX));
      Tensor sums = context.output();
      if (shape != sums.shape()) {
        RAGTIME_ASSIGN_OR_RETURN(sums, context.Allocate(DType::kFloat32, shape));
      }
      const bool has_residual = context.has_input(kResidual);
      const kernels::Activation activation =
          has_residual ? kernels::Activation() : epilogue_.Activation(context);
      RAGTIME_RETURN_IF_ERROR(RunItem(filters, activation, context, sums));
      if (has_residual) epilogue_.Apply(context, sums);
    }
    return absl::OkStatus();
  }

  absl::Status RunItem(const Filters& filters, const kernels::Activation& activation,
                       OpContext& context, Tensor& sums) const {
    const Tensor& x = context.input(kX);
    kernels::Windows windows = geometry_.Resolve(x.shape(), filters.kernel);
    const kernels::WindowAxis& axis = FirstAxis(filters, windows);
    const int64_t slices = x.shape()[0] * axis.input;
    const int64_t columns = filters.taps() * filters.filters;
    const int64_t cost = x.size() / filters.channels * columns / slices *
                         (2 + filters.channels / Parallel::kMultiplyAddsPerElement);

    // Each cut repeats the products of the slices beside it, and each thread reads all the weights.
    // So the threads share the products of a small image instead.
    Parallel& parallel = context.parallel();
    Parallel::Split split = parallel.Divide(slices, cost, /*parts_per_thread=*/2);
    const int64_t overlap = (axis.kernel - 1) * axis.dilation / axis.stride;
    const int64_t rows = x.size() / x.shape().back();
    split.parts =
        std::min({split.parts, x.shape()[0] * axis.output / (8 * overlap + 1), rows / kLeastRows});
    if (split.parts < std::max(split.threads, 2))
      split = {.count = slices, .parts = 1, .threads = 1};

    const int64_t block = kernels::BlockRows(rows, std::max(columns, filters.channels));
    const int64_t room = kernels::RoundUp(block * columns, kernels::kCacheLineFloats);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             context.Allocate(DType::kFloat32, {split.threads, room}));
    parallel.For(split, [&](int thread, int64_t begin, int64_t end) {
      Serial serial(parallel);
      const kernels::Matrix<float> products = {scratch.mutable_data<float>() + thread * room, block,
                                               columns};
      while (begin < end && !parallel.stopped()) {
        const int64_t count = std::min(end - begin, axis.input - begin % axis.input);
        const Band band = BandOf(filters, windows, x, sums, begin, count);
        RunBand(filters, band, products, split.parts > 1 ? serial : parallel);
        if (!activation.changes_nothing())
          kernels::Activate(isa_, activation,
                            {band.sums, band.windows.input_pixels(), filters.columns()});
        begin += count;
      }
    });
    return absl::OkStatus();
  }

  // Returns `count` slices from `begin` on. Slices are numbered consecutively across the images.
  static Band BandOf(const Filters& filters, kernels::Windows windows, const Tensor& x,
                     Tensor& sums, int64_t begin, int64_t count) {
    kernels::WindowAxis& axis = FirstAxis(filters, windows);
    const auto [image, top] = std::div(begin, axis.input);
    const auto windows_before = [&](int64_t position, int64_t tap) {
      const int64_t distance = std::max<int64_t>(position - axis.At(0, tap), 0);
      return std::min(kernels::CeilDiv(distance, axis.stride), axis.output);
    };
    const int64_t first = windows_before(top, axis.kernel - 1);
    const int64_t last = windows_before(top + count, 0);
    const int64_t input_slice = image * axis.output + first;
    axis = {count, last - first, axis.kernel, axis.stride, axis.dilation, top - axis.At(first, 0)};
    return {windows, x.data<float>() + input_slice * CountElements(x.shape(), 2),
            sums.mutable_data<float>() + begin * CountElements(sums.shape(), 2)};
  }

  static void AddDepthwise(const Band& band, const float* weights, int64_t channels, Pacer& pacer) {
    for (int64_t pixel = 0; pixel < band.windows.output_pixels(); ++pixel) {
      if (!pacer.Continue(band.windows.taps() * channels)) return;
      const float* x = band.input + pixel * channels;
      band.windows.ForEachTap(pixel, [&](int64_t tap, int64_t target) {
        const float* own = weights + tap * channels;
        float* sums = band.sums + target * channels;
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) sums[c] += x[c] * own[c];
      });
    }
  }

  void RunBand(const Filters& filters, const Band& band, kernels::Matrix<float> products,
               Parallel& parallel) const {
    const float* packed = filters.packed->data<float>();
    const int64_t columns = filters.columns(), channels = filters.groups * filters.channels;
    kernels::CopyRows<float>(
        {packed + filters.groups * GroupSize(filters), band.windows.input_pixels(), columns, 0},
        band.sums, columns);
    const int64_t rows = band.windows.output_pixels();
    Pacer pacer(parallel);
    if (IsDepthwise(filters)) return AddDepthwise(band, packed, channels, pacer);
    for (int64_t group = 0; group < filters.groups; ++group) {
      for (int64_t begin = 0; begin < rows; begin += products.rows) {
        if (!pacer.Continue(products.rows * (products.columns + filters.channels))) return;
        const kernels::Gemm gemm = {
            .input = band.input + begin * channels + group * filters.channels,
            .rows = std::min(products.rows, rows - begin),
            .weights = {isa_, filters.channels, products.columns,
                        packed + group * GroupSize(filters)},
            .output = products.data,
            .input_gap = channels - filters.channels};
        RunInParallel(kernels::FloatGemm{filters.format, gemm}, parallel);
        kernels::AddPatches(band.windows, {products.data, gemm.rows, products.columns}, begin,
                            {band.sums + group * filters.filters, 0, filters.filters, columns});
      }
    }
  }
};

std::unique_ptr<Operator> MakeConvTranspose(NodeReader& node) { return Make<ConvTranspose>(node); }
std::unique_ptr<Operator> MakeNchwConvTranspose(NodeReader& node) {
  return Make<ChannelsFirst<ConvTranspose>>(node);
}

}  // namespace ragtime::ops
