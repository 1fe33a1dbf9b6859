// The FP32 convolution. A depthwise one has a kernel of its own, and any other runs as a GEMM on
// patches of the input (im2col).

#include "engine/operators/conv/channels_first.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/conv/dense.h"
#include "kernels/f32/depthwise.h"

namespace ragtime::ops {

class Conv : public Convolution {
 public:
  explicit Conv(NodeReader& node)
      : Convolution(node, Geometry::kConv, FilterPacker("filters", {kWeights, kBias})) {}

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Filters filters = FiltersOf(in);
    const char* dense =
        filters.is_narrow() ? "patches + product (16-bit weights)" : "patches + product";
    return {filters.depthwise() ? "depthwise" : dense, NumElements(out[0].shape) * filters.depth()};
  }

 private:
  int64_t FloatColumns(const Filters& filters) const override {
    return filters.depthwise() ? 0 : filters.filters;
  }

  int64_t PackedSize(const Filters& filters) const override {
    return filters.depthwise() ? (1 + filters.taps()) * filters.columns()
                               : DenseSize(isa_, filters);
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    const float* weights = in[kWeights].tensor->data<float>();
    const float* bias = in[kBias].present() ? in[kBias].tensor->data<float>() : nullptr;
    if (filters.depthwise()) {
      kernels::PackDepthwise({weights, filters.columns(), filters.taps()}, bias,
                             packed.mutable_data<float>());
    } else {
      PackDense(isa_, filters, weights, bias, packed.mutable_data<float>());
    }
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    return ForEachPixels(filters, items, [&](Pixels& pixels) {
      return filters.depthwise() ? RunDepthwise(filters, pixels, workspace)
                                 : ConvolveDense(isa_, filters, pixels, workspace);
    });
  }

  // A task is one line of one image.
  absl::Status RunDepthwise(const Filters& filters, Pixels& pixels, Workspace& workspace) const {
    RAGTIME_RETURN_IF_ERROR(pixels.RepeatChannels(filters.filters));
    const int64_t channels = filters.columns();
    const auto run = [&](const Pixels::Band& band) {
      const int64_t offset = band.output_pixel * channels;
      kernels::Depthwise{
          .isa = isa_,
          .windows = band.part.windows,
          .channels = channels,
          .input = band.part.x.data<float>() + band.input_pixel * channels,
          .weights = filters.packed->data<float>(),
          .residual = pixels.residual != nullptr ? pixels.residual + offset : nullptr,
          .activation = pixels.activation,
          .output = static_cast<float*>(pixels.output) + offset}
          .Run(band.begin, band.end);
    };
    const int64_t cost = pixels.rows() * channels / pixels.lines() *
                         (1 + filters.taps() / Parallel::kMultiplyAddsPerElement);
    workspace.parallel().For(pixels.lines(), cost, [&](int64_t begin, int64_t end) {
      pixels.ForEachBand(begin, end, run);
    });
    return absl::OkStatus();
  }
};

std::unique_ptr<Operator> MakeConv(NodeReader& node) { return Make<Conv>(node); }
std::unique_ptr<Operator> MakeNchwConv(NodeReader& node) { return Make<ChannelsFirst<Conv>>(node); }

}  // namespace ragtime::ops
