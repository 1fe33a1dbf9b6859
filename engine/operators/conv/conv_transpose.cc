// ConvTranspose. A GEMM computes what each input pixel adds to its window of the output, for a
// block of pixels at a time. The windows are then added up in the order of the pixels.

#include <algorithm>

#include "engine/operators/conv/channels_first.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/matmul/gemm.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

class ConvTranspose : public Convolution {
 public:
  explicit ConvTranspose(NodeReader& node)
      : Convolution(node, Geometry::kConvTranspose,
                    FilterPacker("transposed filters", {kWeights, kBias})) {}

  KernelInfo Describe(ValueInfos in, ValueInfos /*out*/) const override {
    const Filters filters = FiltersOf(in);
    return {"product", NumElements(in[kX].shape) * filters.taps() * filters.filters};
  }

 private:
  int64_t GroupSize(const Filters& filters) const {
    return kernels::PackedSize(isa_, filters.channels, filters.filters * filters.taps());
  }

  // The packed weights are each group's panels, and then the bias.
  int64_t PackedSize(const Filters& filters) const override {
    return filters.groups * (GroupSize(filters) + filters.filters);
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& all) const override {
    const float* weights = in[kWeights].tensor->data<float>();
    auto* packed = all.mutable_data<float>();
    const int64_t taps = filters.taps();
    const int64_t width = kernels::TilingFor(isa_).panel;
    for (int64_t group = 0; group < filters.groups; ++group, packed += GroupSize(filters)) {
      for (int64_t channel = 0; channel < filters.channels; ++channel) {
        for (int64_t i = 0; i < filters.filters * taps; ++i) {
          const int64_t column = i % taps * filters.filters + i / taps;
          packed[(column / width * (1 + filters.channels) + 1 + channel) * width + column % width] =
              *weights++;
        }
      }
    }
    if (in[kBias].present())
      std::copy_n(in[kBias].tensor->data<float>(), filters.columns(), packed);
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& /*workspace*/) const override {
    for (OpContext& context : items) {
      const Shape shape = SumsShape(filters, context.input(kX));
      Tensor sums = context.output();
      if (shape != sums.shape()) {
        RAGTIME_ASSIGN_OR_RETURN(sums, context.Allocate(DType::kFloat32, shape));
      }
      const float* bias = filters.packed->data<float>() + filters.groups * GroupSize(filters);
      for (int64_t at = 0, size = sums.size(); at < size; at += shape.back()) {
        std::copy_n(bias, shape.back(), sums.mutable_data<float>() + at);
      }
      RAGTIME_RETURN_IF_ERROR(AddWindows(filters, context, sums.mutable_data<float>()));
      epilogue_.Apply(context, sums);
    }
    return absl::OkStatus();
  }

  absl::Status AddWindows(const Filters& filters, OpContext& context, float* sums) const {
    const Tensor& x = context.input(kX);
    const kernels::Windows windows = geometry_.Resolve(x.shape(), filters.kernel);
    const int64_t channels = x.shape().back();
    const int64_t rows = x.size() / channels;
    const int64_t columns = filters.taps() * filters.filters;
    const int64_t block = kernels::BlockRows(rows, std::max(columns, filters.channels));
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch, context.Allocate(DType::kFloat32, {block, columns}));
    Pacer pacer(context.parallel());
    for (int64_t group = 0; group < filters.groups; ++group) {
      for (int64_t begin = 0; begin < rows && pacer.Continue(block * (columns + filters.channels));
           begin += block) {
        const kernels::Gemm gemm = {
            .input = x.data<float>() + begin * channels + group * filters.channels,
            .rows = std::min(block, rows - begin),
            .weights = {isa_, filters.channels, columns,
                        filters.packed->data<float>() + group * GroupSize(filters)},
            .output = scratch.mutable_data<float>(),
            .input_gap = channels - filters.channels};
        RunInParallel(gemm, context.parallel());
        for (int64_t row = 0; row < gemm.rows; ++row) {
          const std::ldiv_t place = std::div(begin + row, windows.output_pixels());
          windows.ForEachTap(place.rem, [&](int64_t tap, int64_t pixel) {
            const float* from = gemm.output + row * columns + tap * filters.filters;
            float* to =
                sums + ((place.quot * windows.input_pixels() + pixel) * filters.groups + group) *
                           filters.filters;
#pragma omp simd
            for (int64_t i = 0; i < filters.filters; ++i) to[i] += from[i];
          });
        }
      }
    }
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeConvTranspose(NodeReader& node) { return Make<ConvTranspose>(node); }
std::unique_ptr<Operator> MakeNchwConvTranspose(NodeReader& node) {
  return Make<ChannelsFirst<ConvTranspose>>(node);
}

}  // namespace ragtime::ops
