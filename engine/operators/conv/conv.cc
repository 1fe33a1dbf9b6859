// The FP32 convolution. A depthwise one has a kernel of its own, and any other runs as a GEMM on
// patches of the input (im2col).

#include <algorithm>

#include "engine/operators/conv/channels_first.h"
#include "engine/operators/conv/convolution.h"
#include "kernels/f32/depthwise.h"
#include "kernels/f32/gemm.h"
#include "kernels/tiling.h"

namespace ragtime::ops {

class Conv : public Convolution {
 public:
  explicit Conv(NodeReader& node)
      : Convolution(node, Geometry::kConv, FilterPacker("filters", {kWeights, kBias})) {}

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Filters filters = FiltersOf(in);
    return {filters.depthwise() ? "depthwise" : "patches + product",
            NumElements(out[0].shape) * filters.depth()};
  }

 private:
  int64_t GroupSize(const Filters& filters) const {
    return kernels::PackedSize(isa_, filters.depth(), filters.filters);
  }

  int64_t PackedSize(const Filters& filters) const override {
    return filters.groups *
           (filters.depthwise() ? (1 + filters.taps()) * filters.filters : GroupSize(filters));
  }

  // A patch keeps the channels of each tap together, whereas ONNX keeps the taps of each channel
  // together.
  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    const float* weights = in[kWeights].tensor->data<float>();
    const float* bias = in[kBias].present() ? in[kBias].tensor->data<float>() : nullptr;
    const int64_t taps = filters.taps();
    if (filters.depthwise()) {
      kernels::PackDepthwise({weights, filters.columns(), taps}, bias,
                             packed.mutable_data<float>());
      return;
    }
    const int64_t width = kernels::TilingFor(isa_).panel;
    for (int64_t filter = 0; filter < filters.columns(); ++filter) {
      const auto [group, own] = std::div(filter, filters.filters);
      float* column = packed.mutable_data<float>() + group * GroupSize(filters) +
                      own / width * (1 + filters.depth()) * width + own % width;
      if (bias != nullptr) column[0] = bias[filter];
      for (int64_t channel = 0; channel < filters.channels; ++channel) {
        for (int64_t tap = 0; tap < taps; ++tap)
          column[(1 + tap * filters.channels + channel) * width] = *weights++;
      }
    }
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    return ForEachPixels(filters, items, [&](Pixels& pixels) {
      return filters.depthwise() ? RunDepthwise(filters, pixels, workspace)
                                 : RunDense(filters, pixels, workspace);
    });
  }

  // A task is one group of one block of pixels, which may come from several items.
  absl::Status RunDense(const Filters& filters, const Pixels& pixels, Workspace& workspace) const {
    const int64_t depth = filters.depth();
    const int64_t block = kernels::BlockRows(pixels.rows(), depth);
    const int64_t blocks = kernels::CeilDiv(pixels.rows(), block);
    const int64_t tasks = blocks * filters.groups;
    const int64_t cost = block * depth * (1 + filters.filters / Parallel::kMultiplyAddsPerElement);
    const Parallel::Split split = workspace.parallel().Divide(tasks, cost);
    const int64_t room =
        kernels::RoundUp(std::min(block, pixels.rows()) * depth, kernels::kCacheLineFloats);
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kFloat32, {split.threads, room}));
    const std::vector<float> padding(filters.channels);

    workspace.parallel().For(split, [&](int thread, int64_t first_task, int64_t end_task) {
      float* patches = scratch.mutable_data<float>() + thread * room;
      for (int64_t task = first_task; task < end_task; ++task) {
        const int64_t group = task / blocks;
        const int64_t first = task % blocks * block;
        const int64_t rows = std::min(block, pixels.rows() - first);
        pixels.ForEachPart(
            first, first + rows, [&](const Pixels::Part& item, int64_t begin, int64_t end) {
              Pixels::Gather(item, begin, group, filters.groups, padding.data(),
                             {reinterpret_cast<std::byte*>(patches + (begin - first) * depth),
                              end - begin, depth * int64_t{sizeof(float)}});
            });
        const int64_t offset = first * filters.columns() + group * filters.filters;
        const kernels::Gemm gemm = {
            .input = patches,
            .rows = rows,
            .weights = {isa_, depth, filters.filters,
                        filters.packed->data<float>() + group * GroupSize(filters)},
            .residual = pixels.residual != nullptr ? pixels.residual + offset : nullptr,
            .activation = pixels.activation.From(group * filters.filters),
            .output = static_cast<float*>(pixels.output) + offset,
            .output_gap = filters.columns() - filters.filters};
        gemm.Run(0, gemm.tiles());
      }
    });
    return absl::OkStatus();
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
