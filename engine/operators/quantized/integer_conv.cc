// ragtime.IntegerConv, the int8 convolution. A depthwise one has kernels of its own, and any other
// runs as an int8 GEMM on patches of the input.

#include <algorithm>
#include <bit>

#include "engine/framework/define.h"
#include "engine/operators/conv/convolution.h"
#include "engine/operators/quantized/int8_gemm.h"
#include "engine/operators/quantized/output_stage.h"
#include "kernels/quantized/int8_depthwise.h"

namespace ragtime::ops {

class IntegerConv : public Convolution {
 public:
  explicit IntegerConv(NodeReader& node)
      : Convolution(node, Geometry::kConv, Int8Gemm::Packer()), gemm_(node) {}

  DType OutputType(ValueInfos /*in*/, int /*output*/) const override { return gemm_.output_type(); }

  absl::Status Infer(ValueInfos in, absl::Span<ValueInfo> out) const override {
    RAGTIME_RETURN_IF_ERROR(Convolution::Infer(in, out));
    return gemm_.CheckInputs(in, out[0].shape.back());
  }

  KernelInfo Describe(ValueInfos in, ValueInfos out) const override {
    const Filters filters = FiltersOf(in);
    return {IsDepthwise(filters) ? "int8 depthwise" : gemm_.kernel_name(),
            MultiplyAdds(filters, out[0].shape)};
  }

 private:
  static bool IsDepthwise(const Filters& filters) {
    return filters.depthwise() && filters.taps() <= kernels::Int8Depthwise::kMostTaps;
  }

  int64_t PackedSize(const Filters& filters) const override {
    if (!IsDepthwise(filters)) return gemm_.PackedSize(filters);
    return OutputStage::PackedSize(filters) + (1 + filters.taps()) * filters.columns();
  }

  void Pack(const Filters& filters, ValueInfos in, Tensor& packed) const override {
    if (IsDepthwise(filters)) {
      PackDepthwise(filters, in, packed);
    } else {
      gemm_.Pack(filters, in, packed);
    }
  }

  absl::Status Run(const Filters& filters, absl::Span<OpContext> items,
                   Workspace& workspace) const override {
    return ForEachPixels(filters, items, [&](Pixels& pixels) {
      if (IsDepthwise(filters)) return RunDepthwise(filters, pixels, workspace);
      return gemm_.Run(filters, pixels, workspace);
    });
  }

  // Lays the weights out as kernels::Int8Depthwise::weights describes.
  static void PackDepthwise(const Filters& filters, ValueInfos in, Tensor& packed) {
    uint32_t* weights = OutputStage::Pack(filters, Int8Gemm::OutputParameters(in), packed);
    const auto* given = in[kWeights].tensor->data<uint8_t>();
    const int64_t channels = filters.columns();
    const int64_t taps = filters.taps();
    for (int64_t channel = 0; channel < channels; ++channel) {
      const kernels::ZeroPoint zero_point = Int8Gemm::WeightZeroPoint(in, channel);
      float total = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        const auto weight =
            static_cast<float>(zero_point.ToInt(given[channel * taps + tap]) - zero_point.value);
        weights[(1 + tap) * channels + channel] = std::bit_cast<uint32_t>(weight);
        total += weight;
      }
      weights[channel] = std::bit_cast<uint32_t>(total);
    }
  }

  // Returns the kernel's arguments for the image that starts at `input_pixel` of the part's input.
  kernels::Int8Depthwise DepthwiseOf(const Filters& filters, const Pixels::Part& part,
                                     int64_t input_pixel = 0) const {
    return {.isa = isa_,
            .windows = part.windows,
            .channels = filters.columns(),
            .input = part.x.data<uint8_t>() + input_pixel * filters.columns(),
            .zero_point = Int8Gemm::InputZeroPoint(*part.context),
            .weights = reinterpret_cast<const float*>(OutputStage::Weights(filters))};
  }

  static int64_t CostOfLine(const Filters& filters, const Pixels& pixels) {
    return pixels.rows() * filters.columns() / pixels.lines() *
           (1 + filters.taps() / Parallel::kMultiplyAddsPerElement);
  }

  absl::Status RunDepthwise(const Filters& filters, Pixels& pixels, Workspace& workspace) const {
    RAGTIME_RETURN_IF_ERROR(pixels.RepeatChannels(filters.filters));
    const bool tile_can_do_it = gemm_.has_symmetric_weights() &&
                                kInt8Types.Has(gemm_.output_type()) &&
                                DepthwiseOf(filters, pixels.parts[0]).Suits(gemm_.tile());
    if (!tile_can_do_it) return RunDepthwiseThroughSums(filters, pixels, workspace);
    RunDepthwiseOnTile(filters, pixels, workspace);
    return absl::OkStatus();
  }

  // The tile's own kernel goes straight from int8 inputs to int8 outputs.
  void RunDepthwiseOnTile(const Filters& filters, const Pixels& pixels,
                          Workspace& workspace) const {
    const OutputStage output = gemm_.OutputStageFor(filters, pixels);
    const auto run_band = [&](const Pixels::Band& band) {
      const int64_t row = band.output_pixel + band.begin * band.part.windows.x.output;
      const kernels::Int8Depthwise depthwise = DepthwiseOf(filters, band.part, band.input_pixel);
      depthwise.Run(gemm_.tile(), band.begin, band.end, output.Int8TileEpilogue(row, 0));
    };
    workspace.parallel().For(
        pixels.lines(), CostOfLine(filters, pixels),
        [&](int64_t begin, int64_t end) { pixels.ForEachBand(begin, end, run_band); });
  }

  // The general kernel writes the INT32 sums of a few lines, which the output stage then stores.
  absl::Status RunDepthwiseThroughSums(const Filters& filters, const Pixels& pixels,
                                       Workspace& workspace) const {
    const auto scratch_size_of = [&](const Pixels::Part& part) {
      return DepthwiseOf(filters, part).ScratchSize();
    };
    const Pixels::Part& largest = *std::ranges::max_element(pixels.parts, {}, scratch_size_of);
    const int64_t scratch_size = scratch_size_of(largest);
    const Parallel::Split split =
        workspace.parallel().Divide(pixels.lines(), CostOfLine(filters, pixels));
    RAGTIME_ASSIGN_OR_RETURN(Tensor scratch,
                             workspace.Allocate(DType::kInt32, {split.threads, scratch_size}));

    const OutputStage output = gemm_.OutputStageFor(filters, pixels);
    workspace.parallel().For(split, [&](int thread, int64_t first_line, int64_t end_line) {
      int32_t* own_scratch = scratch.mutable_data<int32_t>() + thread * scratch_size;
      const auto run_band = [&](const Pixels::Band& band) {
        const kernels::Int8Depthwise depthwise = DepthwiseOf(filters, band.part, band.input_pixel);
        const float scale = Int8Gemm::InputScale(*band.part.context);
        for (int64_t line = band.begin; line < band.end; line += depthwise.BandLines()) {
          const int64_t end = std::min(line + depthwise.BandLines(), band.end);
          const int64_t row = band.output_pixel + line * depthwise.windows.x.output;
          output.Store(depthwise.Run(line, end, own_scratch), scale, row, /*column=*/0);
        }
      };
      pixels.ForEachBand(first_line, end_line, run_band);
    });
    return absl::OkStatus();
  }

  const Int8Gemm gemm_;
};

std::unique_ptr<Operator> MakeIntegerConv(NodeReader& node) { return Make<IntegerConv>(node); }

}  // namespace ragtime::ops
